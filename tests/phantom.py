"""A synthetic chest, and DICOM files made of it, for tests that must run with no real scan."""

import io
import zipfile

import cv2
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

SIDE = 256
AXIAL = [1, 0, 0, 0, 1, 0]


def chest(height=0.5, opacity=None):
    """Hounsfield units at a height from 0 (neck) to 1 (abdomen). `opacity` is "right" or "left"."""
    rng = np.random.default_rng(round(height * 1000))
    image = np.full((SIDE, SIDE), -1000, np.float32)
    cv2.ellipse(image, (128, 130), (116, 84), 0, 0, 360, -90, -1)
    cv2.ellipse(image, (128, 130), (108, 77), 0, 0, 360, 45, -1)
    for angle in np.radians(np.arange(10, 360, 30) + 60 * height):
        cv2.circle(image, (round(128 + 100 * np.cos(angle)), round(130 + 70 * np.sin(angle))), 3, 500, -1)
    lungs = np.zeros((SIDE, SIDE), np.uint8)
    if 0.1 < height < 0.9:
        size = np.sin(np.pi * (height - 0.05) / 0.9) ** 0.6
        for x, tilt in ((80, 8), (176, -8)):
            cv2.ellipse(lungs, (x, 130), (round(43 * size), round(60 * size)), tilt, 0, 360, 1, -1)
        cv2.ellipse(lungs, (134, 112), (round(33 * size), round(30 * size)), 0, 0, 360, 0, -1)
        cv2.circle(lungs, (128, 170), 20, 0, -1)
    tissue = np.full_like(image, -850)
    for x, outward in ((106, np.pi), (154, 0)):
        for angle in outward + np.array([-1.1, 0, 1.1]) + rng.uniform(-0.3, 0.3, 3):
            reach = rng.uniform(14, 30)
            cv2.line(tissue, (x, 134), (round(x + reach * np.cos(angle)), round(134 + reach * np.sin(angle))), 0)
    tissue[rng.random(tissue.shape) < 0.004] = 100
    if opacity:
        patch = np.zeros_like(image)
        for x, y, radius in ((54, 150, 17), (68, 174, 18), (50, 118, 11)):
            cv2.circle(patch, (x if opacity == "right" else SIDE - x, y), radius, 1, -1)
        tissue += cv2.GaussianBlur(patch, (0, 0), 3) * (
            480 + cv2.GaussianBlur(rng.normal(0, 400, patch.shape), (0, 0), 1.2)
        )
    image[lungs > 0] = tissue[lungs > 0]
    cv2.circle(image, (128, 172), 13, 350, -1)
    return np.rint(cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, 8, image.shape)).astype(np.int16)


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
