"""However a study was saved, every interface gives the clean file's reading."""

import bz2
import copy
import gzip
import lzma
import struct

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import FileMetaDataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from groundglass.imaging.window import lung_window
from tests.containers import deflate64_zipped, tarred
from tests.encodings import SYNTAXES, enhanced, in_syntax, rescaled, with_pixels
from tests.phantom import chest, dataset, encoded, named, picture, volume, zipped
from tests.support import numbers

STUDY = volume(7, "right")
GREY = lung_window(chest(0.3, "right"))


@pytest.fixture(scope="module")
def clean(read):
    [reading] = read(named(STUDY))
    return numbers(reading)


def changed(**attributes):
    return [with_pixels(item, item.pixel_array, **attributes) for item in STUDY]


def turned(turn, orientation):
    return named(with_pixels(item, turn(item.pixel_array), ImageOrientationPatient=orientation) for item in STUDY)


def bare(item, **options):
    item = copy.deepcopy(item)
    item.file_meta, item.preamble = FileMetaDataset(), None
    return encoded(item, enforce_file_format=False, little_endian=True, **options)


def without(*keywords):
    items = changed()
    for item, keyword in ((item, keyword) for item in items for keyword in keywords):
        delattr(item, keyword)
    return named(items)


def with_commas(item):
    item = rescaled(item, 0.5, -1100.5)
    for keyword in (
        "PixelSpacing",
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        text = "\\".join(f"{value:.4f}" for value in np.atleast_1d(item.get(keyword))).replace(".", ",").encode()
        text += b" " * (len(text) % 2)
        item[keyword] = RawDataElement(Tag(keyword), "DS", len(text), text, 0, False, True)
    return item


def with_overlay(item, syntax):
    """The code stream holds all 16 bits, and the header says that 12 are pixels."""
    drawing = cv2.circle(np.zeros((256, 256), np.uint16), (80, 130), 25, 2**12 + 2**15, 3)
    item = rescaled(item, 1, -1100, "u2")
    saved = in_syntax(with_pixels(item, item.pixel_array | drawing), syntax)
    order, length = "<" if syntax.is_little_endian else ">", b"\2\0" if syntax.is_implicit_VR else b"US"

    def bits_stored(bits):
        return struct.pack(f"{order}2H2s2H", 0x28, 0x101, length, 0 if syntax.is_implicit_VR else 2, bits)

    assert saved.count(bits_stored(16)) == 1
    return saved.replace(bits_stored(16), bits_stored(12))


def each(compress, ending):
    return {name + ending: compress(content) for name, content in named(STUDY).items()}


def patient_cd():
    directory = dataset(chest(), Modality=None, SeriesInstanceUID=None, SOPClassUID=uid.MediaStorageDirectoryStorage)
    del directory.PixelData
    return named(STUDY, "DICOM/PAT1/ST1/SE1/IM{}") | {
        "DICOMDIR": encoded(directory),
        "Viewer/viewer.exe": b"MZ" + bytes(500),
        "Viewer/logo.png": picture(np.eye(40, dtype=np.uint8) * 255),
        "Viewer/plugin.jar": zipped({"META-INF/MANIFEST.MF": b"Manifest-Version: 1.0"}),
        "Viewer/.lock": b"",
        "README.TXT": b"Open viewer.exe",
        "report.pdf": b"%PDF-1.4",
        "DICOM/PAT1/ST1/SE1/Thumbs.db": bytes(300),
        "DICOM/PAT1/ST1/SE1/._IM0": b"\0\5\x16\7" + bytes(300),
        "__MACOSX/DICOM/._IM1": b"\0\5\x16\7" + bytes(300),
    }


VARIANTS = {
    **{
        syntax.name: lambda syntax=syntax: {f"{i}.dcm": in_syntax(x, syntax) for i, x in enumerate(STUDY)}
        for syntax in SYNTAXES
    },
    **{
        f"named {name}": lambda name=name: named(STUDY, name)
        for name in ("{}", "{}.DCM", "{}.IMA", "{}.png", "{}.zip", "Müller 胸部 {}")
    },
    "no preamble": lambda: {name: content[132:] for name, content in named(STUDY).items()},
    "no meta group, implicit": lambda: {str(i): bare(item, implicit_vr=True) for i, item in enumerate(STUDY)},
    "no meta group, explicit": lambda: {str(i): bare(item, implicit_vr=False) for i, item in enumerate(STUDY)},
    "a TIFF header in the preamble": lambda: {name: b"II*\0" + content[4:] for name, content in named(STUDY).items()},
    "enhanced": lambda: {"ct": encoded(enhanced([rescaled(item, 1, -100 * i) for i, item in enumerate(STUDY[::-1])]))},
    "enhanced, no offset table": lambda: {"ct": in_syntax(enhanced(STUDY), uid.JPEGLSLossless, has_bot=False)},
    "enhanced, in fragments": lambda: {"ct": in_syntax(enhanced(STUDY), uid.JPEGLosslessSV1, fragments_per_frame=3)},
    "enhanced, zipped": lambda: {"ct.zip": zipped({"ct": in_syntax(enhanced(STUDY), uid.RLELossless)})},
    "unsigned": lambda: named(rescaled(item, 1, -1100, "u2") for item in STUDY),
    "unsigned above 32767": lambda: named(rescaled(item, 1, -40000, "u2") for item in STUDY),
    "rescale by slice": lambda: named(rescaled(item, 1 / 2 ** (i % 3), -500 * i) for i, item in enumerate(STUDY)),
    "soft-tissue window": lambda: named(changed(WindowCenter=40, WindowWidth=400)),
    "several windows": lambda: named(changed(WindowCenter=[40, -600], WindowWidth=[400, 1200])),
    "out of order": lambda: named(
        with_pixels(STUDY[i], STUDY[i].pixel_array, InstanceNumber=i * 3 % 7) for i in (3, 0, 6, 1, 5, 2, 4)
    ),
    "sent twice": lambda: named([*STUDY, STUDY[3]]),
    "prone": lambda: turned(lambda pixels: pixels[::-1, ::-1], [-1, 0, 0, 0, -1, 0]),
    "feet first": lambda: turned(lambda pixels: pixels[:, ::-1], [-1, 0, 0, 0, 1, 0]),
    "upside down": lambda: turned(lambda pixels: pixels[::-1], [1, 0, 0, 0, -1, 0]),
    "on one side": lambda: turned(np.rot90, [0, 1, 0, -1, 0, 0]),
    "reformatted": lambda: named(changed(ImageType=["DERIVED", "SECONDARY", "REFORMATTED"])),
    "secondary capture of real slices": lambda: named(changed(SOPClassUID=uid.SecondaryCaptureImageStorage)),
    "patient CD": patient_cd,
    "patient CD, zipped": lambda: {"cd.zip": zipped(patient_cd())},
    "a zip in a zip": lambda: {"outer.zip": zipped({"inner.zip": zipped(named(STUDY))})},
    **{f"tar {kind}": lambda kind=kind: {"ct": tarred(named(STUDY), kind)} for kind in ("", "gz", "bz2", "xz")},
    "gzipped files": lambda: each(gzip.compress, ".gz"),
    "bzip2 files": lambda: each(bz2.compress, ".bz2"),
    "xz files": lambda: each(lambda content: lzma.compress(content, preset=0), ".xz"),
    "Deflate64": lambda: {"ct.zip": deflate64_zipped(named(STUDY))},
    "decimal commas": lambda: named(map(with_commas, STUDY)),
    "no samples per pixel": lambda: without("SamplesPerPixel"),
    **{
        f"an overlay in {syntax.name}": lambda syntax=syntax: {
            str(i): with_overlay(x, syntax) for i, x in enumerate(STUDY)
        }
        for syntax in SYNTAXES
        if syntax != uid.DeflatedExplicitVRLittleEndian
    },
    "orientations that differ by rounding": lambda: named(
        with_pixels(item, item.pixel_array, ImageOrientationPatient=[1, i * 1e-6, 0, 0, 1, 0])
        for i, item in enumerate(STUDY)
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_dicom(variant, everywhere, clean):
    [reading] = everywhere(VARIANTS[variant]())
    assert numbers(reading) == clean
    assert [item["reason"] for item in reading["skipped"]] == (["duplicate"] if variant == "sent twice" else [])


def test_pixels_that_are_not_square(everywhere, read):
    tall = [
        with_pixels(
            item, cv2.resize(item.pixel_array, (256, 384), interpolation=cv2.INTER_CUBIC), PixelSpacing=[0.9, 1.35]
        )
        for item in STUDY
    ]
    squared = [
        with_pixels(
            item, cv2.resize(item.pixel_array, (384, 384), interpolation=cv2.INTER_CUBIC), PixelSpacing=[0.9, 0.9]
        )
        for item in tall
    ]
    [reading], [square], [original] = everywhere(named(tall)), read(named(squared)), read(named(STUDY))
    assert reading["probabilities"] == pytest.approx(square["probabilities"], abs=0.01)
    for side, part in original["involvement"].items():
        assert reading["involvement"][side]["lung_ml"] == pytest.approx(part["lung_ml"], rel=0.03)


def with_uids(*keywords):
    uids = ({keyword: f"1.{n + 2}.{i + 1}" for n, keyword in enumerate(keywords)} for i in range(len(STUDY)))
    return named(with_pixels(item, item.pixel_array, **own) for item, own in zip(STUDY, uids, strict=True))


NOTED = {
    "no rescale": (lambda: without("RescaleSlope", "RescaleIntercept"), "Hounsfield"),
    "an empty rescale": (lambda: named(changed(RescaleSlope=None, RescaleIntercept=None)), "Hounsfield"),
    "a series each": (lambda: with_uids("SeriesInstanceUID"), "one series"),
    "a study each": (lambda: with_uids("SeriesInstanceUID", "StudyInstanceUID"), "one series"),
}


@pytest.mark.parametrize("variant", NOTED)
def test_dicom_that_needs_a_note(variant, everywhere, clean):
    make, words = NOTED[variant]
    [reading] = everywhere(make())
    assert numbers(reading) == clean
    assert [words in note for note in reading["notes"]] == [True]


@pytest.mark.parametrize(
    ("stored", "dtype", "declared"),
    [
        (-2000, "i2", None),
        (-2048, "i2", None),
        (-3024, "i2", None),
        (63536, "u2", None),
        (63536, "u2", 63536),
        (4000, "i2", 4000),
    ],
)
def test_padding_is_black(stored, dtype, declared, everywhere, read):
    outside = np.hypot(*(np.indices((256, 256)) - 127.5)) > 128
    [black] = read({"a": encoded(dataset(np.where(outside, np.int16(-1400), chest())))})
    item = rescaled(dataset(chest()), 1, -1100, dtype)
    item = with_pixels(item, np.where(outside, stored, item.pixel_array.astype(int)).astype(dtype))
    if declared:
        item.add_new("PixelPaddingValue", "US", declared)
    [reading] = everywhere({"a": encoded(item)})
    assert reading["key_slices"] == black["key_slices"]
    assert numbers(reading) == numbers(black)


def exif_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(np.rot90(GREY), exif=exif)


PICTURES = {
    **{mode: lambda mode=mode: picture(Image.fromarray(GREY).convert(mode)) for mode in ("RGB", "RGBA", "P", "LA")},
    **{kind: lambda kind=kind: picture(GREY, kind, lossless=True) for kind in ("BMP", "TIFF", "WEBP")},
    "turned by EXIF": exif_turned,
    "16 bits of the lung window": lambda: picture(GREY.astype(np.uint16) * 257),
}


@pytest.mark.parametrize("variant", PICTURES)
def test_pictures(variant, everywhere, read):
    [reading] = everywhere({"slice.png": PICTURES[variant]()})
    assert numbers(reading) == numbers(read({"slice.png": picture(GREY)})[0])
