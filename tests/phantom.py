"""A synthetic chest, and DICOM files made of it, for tests that must run with no real scan."""

import io
import zipfile

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from groundglass.imaging.synthetic import chest

AXIAL = [1, 0, 0, 0, 1, 0]


def dataset(hounsfield, z=0.0, **attributes):
    """One CT image. An attribute given as None is left out."""
    item = Dataset()
    item.file_meta = FileMetaDataset()
    item.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    item.set_pixel_data(hounsfield, "MONOCHROME2", 16, generate_instance_uid=False)
    values = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(z), str(attributes)]),
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Phantom^Synthetic",
        "PatientID": "PH-1",
        "StudyDate": "20200401",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.1",
        "FrameOfReferenceUID": "1.2.3.9",
        "SeriesNumber": 1,
        "ImageOrientationPatient": AXIAL,
        "ImagePositionPatient": [-170, -170, z],
        "PixelSpacing": [1.35, 1.35],
        "SliceThickness": 5,
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }
    item.update({keyword: value for keyword, value in (values | attributes).items() if value is not None})
    return item


def volume(count=16, opacity=None, **attributes):
    """From the neck to the abdomen, over 320 mm."""
    heights = np.linspace(0, 1, count)
    return [dataset(chest(height, opacity), round(-320 * height, 3), **attributes) for height in heights]


def encoded(item, **options):
    stream = io.BytesIO()
    item.save_as(stream, **{"enforce_file_format": True} | options)
    return stream.getvalue()


def named(items, pattern="{}.dcm"):
    return {pattern.format(i): encoded(item) for i, item in enumerate(items)}


def picture(image, kind="PNG", **options):
    stream = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(stream, kind, **options)
    return stream.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()
