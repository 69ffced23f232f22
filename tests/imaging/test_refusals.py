"""Inputs that get no probability, and say why, through every interface."""

import gzip
import struct
import zipfile

import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image
from pydicom import uid
from sklearn.datasets import load_sample_image

from groundglass.imaging.window import lung_window
from tests.containers import deflate64_zipped, tarred
from tests.encodings import in_syntax, rescaled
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


def undeclared_frames():
    item = dataset(np.stack([chest(0.4), chest(0.5)]))
    del item.NumberOfFrames
    return item


def flipped_in_deflate64():
    archive = bytearray(deflate64_zipped({"a.dcm": SLICE}))
    archive[len(archive) // 2] ^= 1
    return bytes(archive)


def unscaled():
    item = rescaled(dataset(chest()), 1, -1024)
    del item.RescaleIntercept
    return encoded(item)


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
    "no rescale": (unscaled, "no-hounsfield", "Hounsfield"),
    "a concentration": (lambda: encoded(dataset(chest(), RescaleType="mg/ml")), "no-hounsfield", "Hounsfield"),
    "undeclared frames": (lambda: encoded(undeclared_frames()), "damaged", "more frames"),
    **{
        name: (
            lambda name=name: picture(colormaps[name](lung_window(chest(0.3)), bytes=True)),
            "not-chest-ct",
            "colour",
        )
        for name in ("viridis", "magma", "jet")
    },
    "24 megapixels": (lambda: picture(np.zeros((4000, 6000), np.uint8), "JPEG"), "not-chest-ct", "photograph"),
    "HEIC": (lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(600), "not-chest-ct", "photograph"),
    "truncated tar": (lambda: tarred({"a": SLICE, "b": SLICE})[:200_000], "damaged", "truncated"),
    "truncated gzip": (lambda: gzip.compress(SLICE, 1)[:-99], "damaged", "truncated"),
    "a flipped bit in Deflate64": (flipped_in_deflate64, "damaged", "damaged"),
    "7z": (lambda: b"7z\xbc\xaf\x27\x1c" + bytes(99), "unsupported", "7z"),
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


def test_a_refusal_names_its_patient_and_each_unreadable_file(everywhere):
    [result] = everywhere({name: content[:9000] for name, content in named(volume(3)).items()})
    assert result["patient"] == {"name": "Phantom Synthetic", "id": "PH-1", "study_date": "2020-04-01"}
    assert [item["file"] for item in result["skipped"]] == ["0.dcm", "1.dcm", "2.dcm"]
    [result] = everywhere({"a": SLICE[:200], "b": b"", "c": SLICE[:150]})
    assert [item["file"] for item in result["skipped"]] == ["a", "b", "c"]
