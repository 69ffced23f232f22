"""A reading's slices as the viewer takes them: Hounsfield units, compressed.

A plane is four little-endian 16-bit numbers (its width and height, then the slice's own) and a zlib stream. That holds
each value's difference from the plane through its left, upper and upper-left neighbours, zigzagged so that small ones
of either sign are small: first all low bytes, then all high bytes. static/planes.js undoes it.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.files import Spool
from groundglass.imaging.volume import Slice
from groundglass.imaging.window import BLACK, WIDTH
from groundglass.pools import in_order
from groundglass.reading.study import Examined

DENSEST = 3071
STEPS = (1, 2, 4, 6, 8, 12, 16, 24)
BUDGET_BYTES, BUDGET_SLICES = 40_000_000, 300
"""Values are rounded to the finest step at which a study of up to that many slices fits."""
LARGEST_SIDE, MOST_VOXELS = 1024, 160_000_000
"""The browser holds two bytes a voxel."""
SIZES = struct.Struct("<4H")
THREADS = 2


@dataclass(frozen=True)
class Scale:
    """What all of a reading's planes share. A plane's value stands for `offset + step × value`."""

    step: float
    offset: float
    hounsfield: bool
    """False for pictures, which hold only the lung window."""
    pixel_mm: float | None


class Planes:
    """Of a study that was read, and whose spool is still open. Each is encoded once, and then kept in that spool."""

    def __init__(self, examined: Examined, spool: Spool) -> None:
        self.examined, self._spool = examined, spool
        self.slices: Sequence[Slice] = examined.scan.slices if examined.scan else ()
        self._encoded: dict[int, Callable[[], bytes]] = {}

    @cached_property
    def scale(self) -> Scale:
        if not (self.examined.volume and self.examined.volume.hounsfield):
            return Scale(WIDTH / 255, BLACK, hounsfield=False, pixel_mm=None)
        count, area = len(self.slices), self.slices[0].pixel_area
        scales = [Scale(step, BLACK, True, area and math.sqrt(area)) for step in STEPS]
        samples = [self.slices[count * quarter // 4].hounsfield() for quarter in (1, 2, 3)]

        def fits(scale: Scale) -> bool:
            sizes = [len(encode(sample, scale, count)) for sample in samples]
            return bool(np.mean(sizes) * min(count, BUDGET_SLICES) <= BUDGET_BYTES)

        return next(filter(fits, scales), scales[-1])

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        """Each with its slice's index, outwards from the slice that the viewer shows first."""
        result, scale, count = self.examined.result, self.scale, len(self.slices)
        first = result.key_slices[0].index if result.status == "read" else 0

        def plane(index: int) -> bytes:
            if index not in self._encoded:
                self._encoded[index] = self._spool.keep(encode(self.slices[index].hounsfield(), scale, count))
            return self._encoded[index]()

        with ThreadPoolExecutor(THREADS, "planes") as pool:
            for index, done in in_order(pool, plane, sorted(range(count), key=lambda i: abs(i - first)), 2 * THREADS):
                yield index, done.result()


def encode(hounsfield: Array, scale: Scale, count: int) -> bytes:
    """One of `count` slices."""
    height, width = hounsfield.shape
    values = np.clip(hounsfield, scale.offset, DENSEST)
    # Slices that are too many for the budget at 512 pixels a side are not sent any larger.
    side = (
        LARGEST_SIDE if count * width * height <= BUDGET_SLICES * 512**2 else min(512, math.sqrt(MOST_VOXELS / count))
    )
    if (shrink := side / max(width, height)) < 1:
        size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
        values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    whole, zero = np.rint((values - scale.offset) / scale.step).astype("<i2"), np.int16(0)
    differences = np.diff(np.diff(whole, axis=0, prepend=zero), axis=1, prepend=zero)
    zigzag = np.ascontiguousarray((differences << 1) ^ (differences >> 15))
    # Noise has no repeats worth looking for, and this is several times as fast as looking.
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    packed = packer.compress(zigzag.view(np.uint8).reshape(-1, 2).T.tobytes()) + packer.flush()
    return SIZES.pack(*whole.shape[::-1], width, height) + packed


def decode(plane: bytes, scale: Scale) -> Array:
    """Hounsfield units, at the slice's own size."""
    width, height, *own = SIZES.unpack_from(plane)
    low, high = np.frombuffer(zlib.decompress(plane[SIZES.size :]), np.uint8).astype(np.int32).reshape(2, height, width)
    zigzag = low | high << 8
    whole = ((zigzag >> 1) ^ -(zigzag & 1)).cumsum(axis=0).cumsum(axis=1)
    return np.asarray(cv2.resize((whole * scale.step + scale.offset).astype(np.float32), own))
