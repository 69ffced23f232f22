"""A volume file's voxels, a plane at a time. No more than a block of them is ever in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.compression import PIECE, decompressed, exactly
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File
from groundglass.imaging.geometry import Grid
from groundglass.imaging.unpacking import Unpacker
from groundglass.imaging.volume_files.layout import AT_THE_END, Layout

BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class _Band:
    """Some rows of every plane, plane after plane."""

    file: File
    start: int
    bytes_a_plane: int

    def read(self, plane: int) -> bytes:
        with self.file.open() as stream:
            stream.seek(self.start + plane * self.bytes_a_plane)
            return stream.read(self.bytes_a_plane)


def planes_of(data: File, layout: Layout, unpacker: Unpacker) -> tuple[Grid, Callable[[int], Array]]:
    """The grid, and a function that reads its planes. The header is held to the limits before any voxel is read."""
    size = math.prod(layout.sizes) * layout.dtype.itemsize
    start = data.size - size if layout.start == AT_THE_END else layout.start
    if layout.decompress:
        data, start = decompressed(data, layout.decompress, start), 0
    start += layout.skip
    if start < 0 or (not data.streamed and start + size > data.size):
        raise Refusal(Reason.DAMAGED)
    unpacker.count("max_unpacked_bytes", max(0, start + size - data.size))
    unpacker.allow_slice(layout.sizes[:2])
    unpacker.allow_slice((layout.sizes[2], 1))
    grid = layout.grid()
    unpacker.allow_slice(grid.view.square)
    unpacker.count("max_frames", len(grid.slices))
    if grid.axis == 2 and not data.streamed:
        bands = [_Band(data, start, size // len(grid.slices))]
    else:
        with data.open() as stream:
            stream.seek(start)
            bands = _spooled(data, stream, layout, grid, unpacker)
            stream.read(PIECE)  # A checksum is checked only on reaching the end.

    def plane(index: int) -> Array:
        with refusing_damage(), np.errstate(all="ignore"):
            values = np.frombuffer(b"".join(band.read(index) for band in bands), layout.dtype).reshape(grid.view.shape)
            return (
                values
                if (layout.slope, layout.intercept) == (1, 0)
                else values * float(layout.slope) + layout.intercept
            )

    return grid, plane


def _spooled(data: File, stream: IO[bytes], layout: Layout, grid: Grid, unpacker: Unpacker) -> list[_Band]:
    """Where the slices cut across the file, each block is turned so that a slice is one stretch of it."""
    fast, middle, slow = layout.sizes
    layer = fast * middle * layout.dtype.itemsize
    if grid.axis == 2:
        return [_Band(unpacker.spooled(data, exactly(stream, slow * layer)), 0, layer)]
    bands, depth = [], max(1, BLOCK_BYTES // layer)
    for first in range(0, slow, depth):
        content = b"".join(exactly(stream, min(depth, slow - first) * layer))
        block = np.frombuffer(content, layout.dtype).reshape((fast, middle, -1), order="F")
        turned = unpacker.spooled(data, [grid.planes(block).tobytes()])
        bands.append(_Band(turned, 0, turned.size // len(grid.slices)))
    return bands
