"""Tell files apart by their first bytes."""

import re
from enum import Enum, auto

from groundglass.errors import Reason, Refusal
from groundglass.imaging.files import File

HEAD = 512


class Kind(Enum):
    DICOM = auto()
    PICTURE = auto()
    NIFTI = auto()
    METAIMAGE = auto()
    NRRD = auto()
    ZIP = auto()
    TAR = auto()
    GZIP = auto()
    BZIP2 = auto()
    XZ = auto()
    OTHER_ARCHIVE = auto()
    PDF = auto()
    EMPTY = auto()
    UNKNOWN = auto()
    CLUTTER = auto()
    """Known by its name, and never opened."""


VOLUMES = (Kind.NIFTI, Kind.METAIMAGE, Kind.NRRD)
FOREIGN = (Kind.PDF, Kind.UNKNOWN)
HEIF = rb".{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1)"
# A DICOM preamble may hold anything, a TIFF header included, and a tar begins with a file's name: so those come first.
SIGNATURES = [
    (kind, re.compile(signature, re.DOTALL))
    for kind, signature in (
        (Kind.DICOM, rb".{128}DICM"),
        (Kind.TAR, rb".{257}ustar"),
        (Kind.NIFTI, rb".{344}n[+i]1\0|.{4}n[+i]2\0"),
        (Kind.DICOM, rb"DICM|[\x02\x08]\x00[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20][A-Z]{2}"),
        (Kind.ZIP, rb"PK\x03\x04|PK\x05\x06"),
        (Kind.PICTURE, rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP|GIF8|" + HEIF),
        (Kind.NRRD, rb"NRRD000\d"),
        (Kind.METAIMAGE, rb"(?:[^\0]*\n)?(?:ObjectType *= *Image|NDims *=)"),
        (Kind.GZIP, rb"\x1f\x8b"),
        (Kind.BZIP2, rb"BZh[1-9]"),
        (Kind.XZ, rb"\xfd7zXZ\0"),
        (Kind.OTHER_ARCHIVE, rb"Rar!|7z\xbc\xaf|\x28\xb5\x2f\xfd"),
        (Kind.PDF, rb"%PDF"),
        (Kind.EMPTY, rb"\Z"),
    )
]
USELESS = {
    Kind.OTHER_ARCHIVE: (
        Reason.UNSUPPORTED,
        "This is a RAR, 7z or Zstandard archive. Unpack it and send the files, or a zip.",
    ),
    Kind.PDF: (Reason.UNSUPPORTED, "This is a PDF, not a scan. Send the CT's DICOM files, or PNG or JPEG slices."),
    Kind.UNKNOWN: (Reason.UNSUPPORTED, ""),
    Kind.EMPTY: (Reason.EMPTY, ""),
}


def kind_of(file: File) -> Kind:
    with file.open() as stream:
        head = stream.read(HEAD)
    if 0 < len(head) < 132 and not head.strip(b"\0"):
        return Kind.DICOM  # Cut off within its preamble.
    return next((kind for kind, signature in SIGNATURES if signature.match(head)), Kind.UNKNOWN)


def refusal_of(kind: Kind) -> Refusal | None:
    return Refusal(*USELESS[kind]) if kind in USELESS else None
