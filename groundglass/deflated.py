"""A file that is held compressed. A long study's Segmentation is hundreds of megabytes, and nearly all of it zeros."""

import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from groundglass.imaging.compression import from_zlib_or_gzip


@dataclass(frozen=True)
class Deflated:
    packed: bytes
    """A zlib stream."""

    @classmethod
    def of(cls, write: Callable[[BinaryIO], object]) -> "Deflated":
        """Compress what `write` writes to the stream that it is given. It may not seek."""
        write(cast(BinaryIO, stream := _Packer()))
        return cls(b"".join([*stream.packed, stream.zlib.flush()]))

    def __iter__(self) -> Iterator[bytes]:
        """The file, a piece at a time."""
        return from_zlib_or_gzip(io.BytesIO(self.packed))

    def __bytes__(self) -> bytes:
        return zlib.decompress(self.packed)


class _Packer(io.RawIOBase):
    def __init__(self) -> None:
        self.zlib, self._written = zlib.compressobj(1), 0
        self.packed: list[bytes] = []

    def write(self, data: Any) -> int:
        if piece := self.zlib.compress(data):
            self.packed.append(piece)
        self._written += len(data)
        return len(data)

    def tell(self) -> int:
        return self._written
