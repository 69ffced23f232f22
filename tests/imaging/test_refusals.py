"""Inputs that get no probability, and say why, through every interface."""

import struct
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from sklearn.datasets import load_sample_image

from groundglass.imaging.window import lung_window
from tests.encodings import in_syntax
from tests.phantom import chest, dataset, encoded, named, picture, volume, zipped

SLICE = encoded(dataset(chest()))
PNG = picture(lung_window(chest(0.3)))


def encrypted():
    archive = bytearray(zipped({"a.dcm": SLICE}))
    archive[archive.rindex(b"PK\1\2") + 8] |= 1
    return bytes(archive)


def text():
    page = np.full((600, 800), 255, np.uint8)
    for line in range(14):
        cv2.putText(page, "Findings: the lungs are clear.", (30, 40 + 40 * line), 0, 1, 0, 2)
    return picture(page)


def water_phantom():
    return encoded(dataset(np.where(np.hypot(*(np.indices((256, 256)) - 128)) < 100, 0, -1000).astype(np.int16)))


def cut_code_stream():
    """The fragment's length is mended, so only the JPEG itself shows that it is short."""
    whole = in_syntax(dataset(chest()), uid.JPEGLosslessSV1)
    start = whole.index(b"\xff\xd8\xff")
    return whole[: start - 4] + struct.pack("<L", 9000) + whole[start : start + 9000] + whole[-8:]


def flipped_in_a_zip():
    archive = bytearray(zipped({"a.dcm": SLICE}, zipfile.ZIP_STORED))
    archive[len(archive) // 2] ^= 1
    return bytes(archive)


CASES = {
    "neck headed chest": (lambda: encoded(dataset(chest(0), BodyPartExamined="CHEST")), "no-lung", "No lung"),
    "water phantom": (water_phantom, "no-lung", "No lung"),
    "localizer": (
        lambda: encoded(dataset(chest(), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])),
        "not-axial",
        "localizer",
    ),
    "coronal": (lambda: encoded(dataset(chest(), ImageOrientationPatient=[1, 0, 0, 0, 0, -1])), "not-axial", "coronal"),
    "sagittal": (
        lambda: encoded(dataset(chest(), ImageOrientationPatient=[0, 1, 0, 0, 0, -1])),
        "not-axial",
        "sagittal",
    ),
    "MR": (lambda: encoded(dataset(chest(), Modality="MR", SOPClassUID=uid.MRImageStorage)), "not-ct", "MR"),
    "MIP": (lambda: encoded(dataset(chest(), VolumeBasedCalculationTechnique="MAX_IP")), "not-axial", "projection"),
    "material map in HU": (
        lambda: encoded(dataset(chest(), ImageType=["DERIVED", "PRIMARY", "AXIAL", "MAT_SPECIFIC"])),
        "no-hounsfield",
        "Hounsfield",
    ),
    "no rescale": (lambda: encoded(dataset(chest(), RescaleIntercept=None)), "no-hounsfield", "Hounsfield"),
    "iodine map": (lambda: encoded(dataset(chest(), RescaleType="MGML")), "no-hounsfield", "Hounsfield"),
    "photograph": (lambda: picture(load_sample_image("china.jpg"), "JPEG"), "not-chest-ct", "not an axial chest CT"),
    "flower": (lambda: picture(load_sample_image("flower.jpg")), "not-chest-ct", "not an axial chest CT"),
    "text": (text, "not-chest-ct", "not an axial chest CT"),
    "blank": (lambda: picture(np.zeros((300, 300), np.uint8)), "not-chest-ct", "not an axial chest CT"),
    "one pixel": (lambda: picture(np.zeros((1, 1), np.uint8)), "not-chest-ct", "not an axial chest CT"),
    "noise": (
        lambda: picture(np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)),
        "not-chest-ct",
        "axial",
    ),
    "16-bit Hounsfield": (lambda: picture((chest() + 1100).astype(np.uint16)), "wrong-window", "window"),
    "several pages": (
        lambda: picture(lung_window(chest()), "TIFF", append_images=[Image.new("L", (9, 9))]),
        "unsupported",
        "several",
    ),
    "empty": (bytes, "empty", "empty"),
    "empty zip": (lambda: zipped({}), "empty", "no scan"),
    "truncated pixels": (lambda: SLICE[:-10], "damaged", "truncated"),
    "truncated header": (lambda: SLICE[:400], "damaged", "truncated"),
    "truncated code stream": (cut_code_stream, "damaged", "truncated"),
    "truncated PNG": (lambda: PNG[:-500], "damaged", "truncated"),
    "truncated zip": (lambda: zipped(named(volume(3)))[:-200], "damaged", "truncated"),
    "a flipped bit in a zip": (flipped_in_a_zip, "damaged", "damaged"),
    "password": (encrypted, "encrypted", "password"),
    "LZMA zip": (lambda: zipped({"a": SLICE}, zipfile.ZIP_LZMA), "unsupported", "compression"),
    "video syntax": (
        lambda: SLICE.replace(b"1.2.840.10008.1.2.1\0", b"1.2.840.10008.1.2.99"),
        "unsupported",
        "compression",
    ),
    "PDF": (lambda: b"%PDF-1.7\n", "unsupported", "PDF"),
    "spreadsheet": (lambda: b"name,age\n", "unsupported", "not DICOM"),
}


@pytest.mark.parametrize("case", CASES)
def test_refused_with_its_cause(case, everywhere):
    make, reason, words = CASES[case]
    [result] = everywhere({"file": make()})
    assert (result["status"], result["reason"]) == ("refused", reason)
    assert words in result["message"]
    assert "probabilities" not in result


def test_a_locked_zip_beside_a_study_is_not_passed_over_in_silence(everywhere):
    results = everywhere(named(volume(5)) | {"second.zip": encrypted()})
    assert [result.get("reason") for result in results] == [None, "encrypted"]
