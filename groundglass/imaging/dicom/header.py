"""Parse a DICOM file's header once, and decode its frames later without parsing it again."""

import io
import logging
import struct
import warnings
import zlib
from dataclasses import dataclass
from typing import IO, Any, BinaryIO, cast

import pydicom
from pydicom import uid
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.filereader import read_dataset
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options
from pydicom.tag import Tag

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.dicom import codecs
from groundglass.imaging.files import File
from groundglass.imaging.unpacking import Unpacker

# pydicom quotes the values that it dislikes, and those are patient data.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
logging.getLogger("pydicom").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", module="pydicom")

KEYWORDS = """
    SpecificCharacterSet ImageType SOPClassUID SOPInstanceUID StudyDate Modality SeriesDescription PatientName
    PatientID BodyPartExamined StudyInstanceUID SeriesInstanceUID SeriesNumber AcquisitionNumber InstanceNumber
    ImagePositionPatient ImageOrientationPatient SamplesPerPixel PhotometricInterpretation NumberOfFrames Rows
    Columns PixelSpacing BitsAllocated BitsStored PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit
    RescaleIntercept RescaleSlope RescaleType SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    VolumeBasedCalculationTechnique AccessionNumber StudyDescription PatientAge PatientBirthDate
"""
TAGS: list[Any] = [Tag(keyword) for keyword in KEYWORDS.split()]
PIXEL_DATA = 0x7FE00010
NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)


@dataclass(frozen=True)
class Pixels:
    """Where a file's frames lie and how they are stored."""

    file: File
    syntax: uid.UID
    offset: int
    options: dict[str, Any]

    def stored(self, frame: int) -> Array:
        plugin = codecs.PLUGIN if self.syntax in codecs.CODECS else ""
        with refusing_damage(), self.file.open() as stream:
            stream.seek(self.offset)
            source = cast(BinaryIO, stream)
            values, _ = get_decoder(self.syntax).as_array(source, index=frame, decoding_plugin=plugin, **self.options)
            if self.file.streamed:
                stream.read(2**16)  # A zip checks its CRC only on reaching the end.
            return values


@dataclass(frozen=True)
class Header:
    file: File
    dataset: pydicom.Dataset
    syntax: uid.UID
    pixel_span: tuple[int, int] | None
    """The offset and length of the pixel data, where there is any."""

    def pixels(self, unpacker: Unpacker) -> Pixels:
        """Refuses, before any memory is spent, what cannot be decoded or is not all there."""
        if self.syntax not in (*NATIVE, *codecs.CODECS):
            raise Refusal(Reason.UNSUPPORTED, "This DICOM's compression is not supported. Export it uncompressed.")
        if self.pixel_span is None:
            raise Refusal(Reason.DAMAGED)
        offset, length = self.pixel_span
        options = as_pixel_options(self.dataset, pixel_keyword="PixelData")
        frames, area = int(options["number_of_frames"]), options["rows"] * options["columns"]
        if area > (limit := unpacker.settings.max_pixels):
            raise Refusal.past_limit("max_pixels", limit, "pixels a slice")
        native = self.syntax in NATIVE
        held = min(length, self.file.size - offset)
        if min(frames, area) < 1 or held < frames * (area * options["bits_allocated"] // 8 if native else 16):
            raise Refusal(Reason.DAMAGED)
        unpacker.count("max_frames", frames, "slices")
        file = unpacker.seekable(self.file) if frames > 1 else self.file
        if not native and not file.streamed:
            options |= _fragments(file, offset, frames)
        return Pixels(file, self.syntax, offset, options)


def read_header(file: File, unpacker: Unpacker) -> Header:
    with file.open() as stream:
        head = stream.read(132)
        stream.seek(132 if head[128:] == b"DICM" else 4 if head[:4] == b"DICM" else 0)
        source = cast(BinaryIO, stream)
        meta = read_dataset(source, False, True, stop_when=lambda tag, vr, length: tag >> 16 != 2)
        bare = uid.ExplicitVRBigEndian if head[:2] == b"\0\x08" else uid.ExplicitVRLittleEndian
        syntax = uid.UID(meta.get("TransferSyntaxUID") or bare)
        if syntax != uid.DeflatedExplicitVRLittleEndian:
            return _parse(file, source, syntax)
        inflated = unpacker.spooled(file, io.BufferedReader(_Inflater(stream, unpacker)))
    with inflated.open() as stream:
        return _parse(inflated, cast(BinaryIO, stream), uid.ExplicitVRLittleEndian)


def _parse(file: File, stream: BinaryIO, syntax: uid.UID) -> Header:
    spans = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) == PIXEL_DATA:
            spans.append((stream.tell(), length))
        return bool(spans)

    # pydicom corrects the VR style from the first element, which also serves files with no meta group.
    implicit, little = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    dataset = read_dataset(stream, implicit, little, stop_when=at_pixels, specific_tags=TAGS)
    return Header(file, dataset, syntax, spans[0] if spans else None)


def _fragments(file: File, offset: int, frames: int) -> dict[str, Any]:
    """Check that the last fragment is whole. Index the frames, or pydicom walks them all for each one."""
    with file.open() as stream:
        stream.seek(offset)
        parse_basic_offsets(stream)
        _, starts = parse_fragments(stream)
        lengths = []
        for start in starts:
            stream.seek(start + 4)
            lengths.append(struct.unpack("<L", stream.read(4))[0])
    if len(starts) < frames or starts[-1] + 8 + lengths[-1] > file.size:
        raise Refusal(Reason.DAMAGED)
    return {"extended_offsets": ([start - starts[0] for start in starts], lengths)} if len(starts) == frames else {}


class _Inflater(io.RawIOBase):
    """A deflated data set, counted as it grows; pydicom would inflate it whole, whatever its size."""

    def __init__(self, stream: IO[bytes], unpacker: Unpacker) -> None:
        self._stream, self._unpacker, self._zlib = stream, unpacker, zlib.decompressobj(-zlib.MAX_WBITS)
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._stream.read(2**16)
            data = self._zlib.decompress(packed, len(buffer))
            if not packed:
                break
        self._size += len(data)
        if self._size > (limit := 16 * self._unpacker.settings.max_pixels):
            raise Refusal.past_limit("max_pixels", limit, "bytes in a deflated file, 16 for each pixel allowed")
        self._unpacker.count("max_unpacked_bytes", len(data), "unpacked bytes")
        buffer[: len(data)] = data
        return len(data)
