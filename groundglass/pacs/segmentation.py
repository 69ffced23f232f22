"""Lungs and opacities as a DICOM Segmentation, in the source images' own rows and columns."""

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from groundglass.pacs.sources import MARK, Sources
from groundglass.reading.extent import thicknesses

SERIES_NUMBER = 9002
SEGMENTS = (
    ("Lungs without opacities", codes.SCT.AnatomicalStructure, codes.SCT.Lung, (61, 181, 255)),
    ("Opacities", codes.SCT.MorphologicallyAbnormalStructure, codes.DCM.AbnormalOpacity, (255, 212, 0)),
)
LUNGS, OPACITIES = 1, 2


def segmentation(sources: Sources) -> hd.seg.Segmentation:
    scored = [(item.masks, frame) for item, frame in sources.slices if item.masks]
    images = [sources.headers[instance] for instance in dict.fromkeys(frame.instance for _, frame in scored)]
    step = round(float(np.median(thicknesses([item.slice for item, _ in sources.slices]))), 3)
    for image in images:
        # A CT image may leave it empty, but a Segmentation may not.
        image.SliceThickness = image.get("SliceThickness") or step
    frames = int(images[0].get("NumberOfFrames") or 1)
    # As one number a pixel. For segments that overlap, highdicom takes ten times the memory.
    labels = np.zeros((max(frames, len(images)), images[0].Rows, images[0].Columns), np.uint8)
    for place, (masks, frame) in enumerate(scored):
        lung, opacity = masks.drawn()
        drawn = np.maximum(LUNGS * lung, OPACITIES * opacity)
        labels[frame.index if frames > 1 else place] = frame.plane.stored(drawn) if frame.plane else drawn
    name, version = sources.algorithm
    algorithm = hd.AlgorithmIdentificationSequence(name, codes.DCM.ArtificialIntelligence, version)
    descriptions = [
        hd.seg.SegmentDescription(
            number, label, category, kind, "AUTOMATIC", algorithm, display_color=hd.color.CIELabColor.from_rgb(*colour)
        )
        for number, (label, category, kind, colour) in enumerate(SEGMENTS, start=1)
    ]
    return hd.seg.Segmentation(
        images,
        labels,
        "BINARY",
        descriptions,
        content_label="LUNGS",
        content_description=MARK,
        **sources.new_series(SERIES_NUMBER, "outlines"),
    )
