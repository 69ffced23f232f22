"""Parse a DICOM file's header once, and note where its pixels lie."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, BinaryIO, cast

import pydicom
from pydicom import uid
from pydicom.filereader import read_dataset
from pydicom.tag import Tag

from groundglass.errors import Refusal
from groundglass.imaging.compression import from_deflate
from groundglass.imaging.files import File
from groundglass.imaging.unpacking import Unpacker

KEYWORDS = """
    SpecificCharacterSet ImageType SOPClassUID SOPInstanceUID StudyDate Modality SeriesDescription PatientName
    PatientID BodyPartExamined StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber InstanceNumber
    ImagePositionPatient ImageOrientationPatient SamplesPerPixel PhotometricInterpretation NumberOfFrames Rows
    Columns PixelSpacing BitsAllocated BitsStored PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit
    RescaleIntercept RescaleSlope RescaleType SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    VolumeBasedCalculationTechnique AccessionNumber StudyDescription PatientAge PatientBirthDate PatientSex
    StudyTime SeriesTime Manufacturer ManufacturerModelName StationName ConvolutionKernel KVP SliceThickness
    FrameOfReferenceUID
"""
TAGS: list[Any] = [Tag(keyword) for keyword in KEYWORDS.split()]
PIXEL_DATA = 0x7FE00010
NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
LONGEST_ELEMENT = 2**27


@dataclass(frozen=True)
class Header:
    file: File
    dataset: pydicom.Dataset
    syntax: uid.UID
    pixel_span: tuple[int, int] | None
    """The offset and length of the pixel data, where there is any."""


def read_header(file: File, unpacker: Unpacker) -> Header:
    with file.open() as stream:
        head = stream.read(132)
        stream.seek(132 if head[128:] == b"DICM" else 4 if head[:4] == b"DICM" else 0)
        meta = read_dataset(_capped(stream, file), False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
        bare = uid.ExplicitVRBigEndian if head[:2] == b"\0\x08" else uid.ExplicitVRLittleEndian
        syntax = uid.UID(meta.get("TransferSyntaxUID") or bare)
        if syntax != uid.DeflatedExplicitVRLittleEndian:
            return _parse(file, stream, syntax)
        inflated = unpacker.spooled(file, _inflated(stream, unpacker))
    with inflated.open() as stream:
        return _parse(inflated, stream, uid.ExplicitVRLittleEndian)


def _parse(file: File, stream: IO[bytes], syntax: uid.UID) -> Header:
    spans = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) == PIXEL_DATA:
            spans.append((stream.tell(), length))
        return bool(spans)

    # pydicom corrects the VR style from the first element, which also serves files with no meta group.
    implicit, little = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    dataset = read_dataset(_capped(stream, file), implicit, little, stop_when=at_pixels, specific_tags=TAGS)
    return Header(file, dataset, syntax, spans[0] if spans else None)


def _inflated(stream: IO[bytes], unpacker: Unpacker) -> Iterator[bytes]:
    """Counted as it grows; pydicom would inflate it whole, whatever its size."""
    size, limit = 0, 16 * unpacker.settings.max_pixels
    for piece in unpacker.counted(from_deflate(stream)):
        if (size := size + len(piece)) > limit:
            raise Refusal.past_limit("max_pixels", limit, "bytes in a deflated file, 16 for each pixel allowed")
        yield piece


def _capped(stream: IO[bytes], file: File) -> BinaryIO:
    return cast(BinaryIO, _Capped(stream, min(file.size, LONGEST_ELEMENT)))


class _Capped:
    """pydicom asks for as many bytes as an element claims, and a stream sets that much memory aside."""

    name = ""

    def __init__(self, stream: IO[bytes], most: int) -> None:
        self._read, self._most, self.seek, self.tell = stream.read, most, stream.seek, stream.tell

    def read(self, size: int) -> bytes:
        return self._read(size if size < self._most else self._most)
