"""Decompress a piece at a time, so that no stream costs more memory than a piece, however far it expands."""

import bz2
import gzip
import io
import lzma
import os
import threading
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

from groundglass.imaging.files import File

PIECE = 2**16
XZ_MEMORY = 2**27
"""Twice what `xz -9` needs."""
DEFLATE64_PIECE = 2**10
"""inflate64 cannot be told when to stop, and a kilobyte expands to 30 MB at most."""

Decompress = Callable[[IO[bytes]], Iterator[bytes]]
_this_thread = threading.local()


def from_gzip(stream: IO[bytes]) -> Iterator[bytes]:
    return pieces(gzip.GzipFile(fileobj=stream))


def from_bzip2(stream: IO[bytes]) -> Iterator[bytes]:
    return pieces(bz2.BZ2File(stream))


def from_xz(stream: IO[bytes]) -> Iterator[bytes]:
    """LZMAFile would take as large a dictionary as the stream asks for."""
    decompressor = lzma.LZMADecompressor(memlimit=XZ_MEMORY)
    while not decompressor.eof:
        yield decompressor.decompress(_more(stream, PIECE) if decompressor.needs_input else b"", PIECE)


def from_deflate(stream: IO[bytes]) -> Iterator[bytes]:
    return _from_zlib(stream, -zlib.MAX_WBITS)


def from_zlib_or_gzip(stream: IO[bytes]) -> Iterator[bytes]:
    return _from_zlib(stream, zlib.MAX_WBITS | 32)


def from_deflate64(stream: IO[bytes]) -> Iterator[bytes]:
    import inflate64

    inflater = inflate64.Inflater()
    while not inflater.eof and (packed := stream.read(DEFLATE64_PIECE)):
        # It never lets go of what it is handed, so it is always handed the same buffer.
        buffer = vars(_this_thread).setdefault("buffer", bytearray(DEFLATE64_PIECE))
        buffer[:] = packed.ljust(DEFLATE64_PIECE, b"\0")
        yield inflater.inflate(buffer)


def pieces(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(stream.read, PIECE), b"")


def exactly(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """The next `size` bytes. Raises EOFError if there are fewer."""
    while size > 0:
        yield (piece := _more(stream, min(size, PIECE)))
        size -= len(piece)


def decompressed(file: File, decompress: Decompress, start: int = 0) -> File:
    """What a file holds from `start` on, unpacked as it is read. Its `size` stays the file's, for want of a better."""

    def content() -> Generator[bytes, None, None]:
        with file.open() as stream:
            stream.seek(start)
            yield from decompress(stream)

    return replace(file, open=lambda: io.BufferedReader(_Unpacking(content)), streamed=True)


def _from_zlib(stream: IO[bytes], window: int) -> Iterator[bytes]:
    decompressor = zlib.decompressobj(window)
    while not decompressor.eof:
        packed = decompressor.unconsumed_tail or stream.read(PIECE)
        if not (piece := decompressor.decompress(packed, PIECE)) and not packed:
            return
        yield piece


def _more(stream: IO[bytes], size: int) -> bytes:
    if not (piece := stream.read(size)):
        raise EOFError
    return piece


class _Unpacking(io.RawIOBase):
    """Seeks back by starting again."""

    name = ""
    """pydicom asks for it."""

    def __init__(self, content: Callable[[], Generator[bytes, None, None]]) -> None:
        self._content, self._pieces = content, content()
        self._piece, self._start, self._position = b"", 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            raise io.UnsupportedOperation
        self._position = max(0, offset + (0, self._position)[whence])
        if self._position < self._start:
            self._pieces, self._piece, self._start = self._content(), b"", 0
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        while (within := self._position - self._start) >= len(self._piece):
            if (piece := next(self._pieces, None)) is None:
                return 0
            self._piece, self._start = piece, self._start + len(self._piece)
        data = self._piece[within : within + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._pieces.close()
        super().close()
