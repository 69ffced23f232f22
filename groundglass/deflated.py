"""A file that is held compressed. A long study's Segmentation is hundreds of megabytes, and nearly all of it zeros."""

import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from groundglass.imaging.compression import from_zlib_or_gzip, pieces


@dataclass(frozen=True)
class Deflated:
    packed: bytes
    """A zlib stream."""

    @classmethod
    def of(cls, file: IO[bytes]) -> "Deflated":
        """Compress a file from its start."""
        file.seek(0)
        packer = zlib.compressobj(1)
        return cls(b"".join([*map(packer.compress, pieces(file)), packer.flush()]))

    def __iter__(self) -> Iterator[bytes]:
        """The file, a piece at a time."""
        return from_zlib_or_gzip(io.BytesIO(self.packed))

    def __bytes__(self) -> bytes:
        return zlib.decompress(self.packed)
