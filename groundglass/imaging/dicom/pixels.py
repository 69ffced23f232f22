"""A DICOM file's stored values, a frame at a time and without parsing its header again. Follows PS3.5 8 and A.4."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
from pydicom import uid

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.dicom import codecs
from groundglass.imaging.dicom.header import NATIVE, Header
from groundglass.imaging.dicom.values import number, short
from groundglass.imaging.files import File, Spool
from groundglass.imaging.unpacking import Unpacker

ITEM = struct.Struct("<4sL")
ITEM_TAG = b"\xfe\xff\x00\xe0"
MOST_FRAGMENTS = 2**19
UNDECLARED = "This file holds more frames than its header declares, so they cannot be placed. Export the scan again."

Spans = list[tuple[int, int]]
"""The offset and length of each fragment of a frame."""


@dataclass(frozen=True)
class Pixels:
    """Where a file's frames lie and how they are stored."""

    file: File
    syntax: uid.UID
    offset: int
    frames: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    bits: int
    """Bits Stored. Those above may hold an overlay."""
    fragments: list[Spans] | None = None
    """Of each compressed frame. In an archive they are found only when wanted, since that means unpacking."""
    spool: Spool | None = None
    """Where each frame is kept once decoded, if that is slow: the viewer asks for it again after the reading."""
    _kept: dict[int, Callable[[], bytes]] = field(default_factory=dict, compare=False)

    @property
    def frame_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def stored(self, frame: int) -> Array:
        if not self.spool:
            return self._decoded(frame)
        if frame not in self._kept:
            self._kept[frame] = self.spool.keep(self._decoded(frame).tobytes())
        return np.frombuffer(self._kept[frame](), self.dtype).reshape(self.shape)

    def _decoded(self, frame: int) -> Array:
        with refusing_damage(), self.file.open() as stream:
            if self.syntax in NATIVE:
                stream.seek(self.offset + frame * self.frame_bytes)
                values, bits = np.frombuffer(stream.read(self.frame_bytes), self.dtype).reshape(self.shape), None
            else:
                data = self._code_stream(stream, frame)
                values = codecs.decode(self.syntax, data, self.shape, self.dtype)
                bits = codecs.precision(self.syntax, data)
            if self.file.streamed:
                stream.read(2**16)  # A zip checks its CRC only on reaching the end.
        # Shifting back also extends the sign, which JPEG-LS and some JPEG 2000 streams do not carry.
        unused = 8 * self.dtype.itemsize - min(self.bits, bits or self.bits)
        return (values << unused) >> unused if unused else values

    def indexed(self) -> "Pixels":
        with self.file.open() as stream:
            return replace(self, fragments=self._frames_in(_fragments(stream, self.offset, self.file.size)))

    def _code_stream(self, stream: IO[bytes], frame: int) -> bytes:
        most = 4 * self.frame_bytes + 2**20
        if self.fragments is None:
            stream.seek(self.offset)
            stream = io.BytesIO(content := stream.read(most))
            spans = self._frames_in(_fragments(stream, 0, len(content)))[frame]
        else:
            spans = self.fragments[frame]
        if sum(length for _, length in spans) > most:
            raise Refusal(Reason.DAMAGED)
        return b"".join(_read_at(stream, *span) for span in spans)

    def _frames_in(self, fragments: list[tuple[int, int, bytes]]) -> list[Spans]:
        """Offset tables are often empty and sometimes wrong, so a frame is known by how it begins."""
        one_each = len(fragments) == self.frames or self.syntax == uid.RLELossless
        frames: list[Spans] = []
        for start, length, head in fragments:
            if one_each or not frames or head.startswith(codecs.BEGINNINGS):
                frames.append([])
            frames[-1].append((start, length))
        if len(frames) != self.frames:
            raise Refusal(Reason.DAMAGED, UNDECLARED if len(frames) > self.frames else "")
        return frames


def pixels_of(header: Header, unpacker: Unpacker) -> Pixels:
    """Refuses, before any memory is spent, what cannot be decoded or is not all there."""
    dataset, file, native = header.dataset, header.file, header.syntax in NATIVE
    if not native and header.syntax not in codecs.CODECS:
        raise Refusal(Reason.UNSUPPORTED, "This DICOM's compression is not supported. Export it uncompressed.")
    if header.pixel_span is None:
        raise Refusal(Reason.DAMAGED)
    rows, columns, allocated = (short(dataset, keyword) or 0 for keyword in ("Rows", "Columns", "BitsAllocated"))
    shape, signed = (rows, columns), short(dataset, "PixelRepresentation")
    frames, bits = int(number(dataset, "NumberOfFrames") or 1), short(dataset, "BitsStored") or allocated
    unpacker.allow_slice(shape)
    if min(frames, *shape) < 1 or allocated not in (8, 16, 32) or not 0 < bits <= allocated or signed not in (0, 1):
        raise Refusal(Reason.DAMAGED)
    order = ">" if header.syntax == uid.ExplicitVRBigEndian else "<"
    dtype = np.dtype(f"{order}{'i' if signed else 'u'}{allocated // 8}")
    offset, length = header.pixel_span
    pixels, held = Pixels(file, header.syntax, offset, frames, shape, dtype, bits), min(length, file.size - offset)
    if held < frames * (pixels.frame_bytes if native else 16):
        raise Refusal(Reason.DAMAGED)
    if native and held >= (frames + 1) * pixels.frame_bytes:
        raise Refusal(Reason.DAMAGED, UNDECLARED)
    unpacker.count("max_frames", frames)
    if codecs.CODECS.get(header.syntax) == "jpeg2k":
        pixels = replace(pixels, spool=unpacker.room_for(frames * pixels.frame_bytes))
    if frames > 1:
        pixels = replace(pixels, file=unpacker.seekable(file))
    return pixels if native or pixels.file.streamed else pixels.indexed()


def _fragments(stream: IO[bytes], start: int, end: int) -> list[tuple[int, int, bytes]]:
    """Each one's offset, length and first bytes. The first item is the offset table, and is left out."""
    items: list[tuple[int, int, bytes]] = []
    while (head := _read_at(stream, start, 2 * ITEM.size)).startswith(ITEM_TAG):
        _, length = ITEM.unpack_from(head)
        items.append((start + ITEM.size, length, head[ITEM.size :]))
        start += ITEM.size + length
        if start > end or len(items) > MOST_FRAGMENTS:
            raise Refusal(Reason.DAMAGED)
    return items[1:]


def _read_at(stream: IO[bytes], start: int, length: int) -> bytes:
    stream.seek(start)
    return stream.read(length)
