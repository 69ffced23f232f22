"""DICOM: headers, the frames in them, their decoders, and how frames make series and studies."""
