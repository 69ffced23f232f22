"""A slab's masks of lung and opacity: kept in about a kilobyte, and drawn at any size."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, resize
from groundglass.reading.results import Outlines, Polygon

GRID = 224
"""A network's maps are smoothed up to this many cells a side before they are cut at one half."""
BANDS = 256
LUNG, OPACITY, TYPICAL = range(3)
"""Each lies within the one before. TYPICAL is the opacity that looks like the disease."""


@dataclass(frozen=True)
class Masks:
    shape: tuple[int, ...]
    """Of the slice."""
    box: Box
    """The part of the slice that the cells cover."""
    packed: bytes

    @classmethod
    def from_maps(cls, maps: Array, box: Box, shape: tuple[int, ...]) -> "Masks":
        """From rows × columns × probabilities. Where a network does not say what is typical, all opacity is."""
        lung, opacity, typical = (cv2.resize(maps[..., channel], (GRID, GRID)) > 0.5 for channel in (0, 1, -1))
        opacity |= typical
        return cls.from_cells(np.stack([lung | opacity, opacity, typical]), box, shape)

    @classmethod
    def from_cells(cls, cells: Array, box: Box, shape: tuple[int, ...]) -> "Masks":
        return cls(shape, box, zlib.compress(np.packbits(cells).tobytes(), 1))

    @property
    def cells(self) -> Array:
        """Layers × GRID × GRID, as 0 and 1."""
        return np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8)).reshape(-1, GRID, GRID)

    @property
    def percent(self) -> float:
        """Of the lung that is opaque."""
        cells = self.cells
        return percent(int(np.count_nonzero(cells[OPACITY])), int(np.count_nonzero(cells[LUNG])))

    def drawn(self) -> Array:
        """(lung, opacity) × rows × columns over the whole slice, as 0 and 1."""
        layers = np.zeros((2, *self.shape), np.uint8)
        for layer, mask in zip(layers, self.cells, strict=False):
            self.box.cut(layer)[:] = resize(255 * mask, self.box.width, self.box.height) > 127
        return layers

    def on_grid(self, side: int, layer: int) -> Array:
        """One layer as side × side over the whole slice, so that slabs with different crops can be stacked."""
        return cv2.warpAffine(self.cells[layer], self._onto(side), (side, side), flags=cv2.INTER_NEAREST)

    def within(self, kept: Array) -> "Masks":
        """Only what lies where `kept`, a square grid over the whole slice, is 1."""
        flags, border = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        inside = cv2.warpAffine(kept, self._onto(len(kept)), (GRID, GRID), flags=flags, borderMode=border)
        return self.from_cells(self.cells & inside, self.box, self.shape)

    def columns(self) -> Array:
        """(lung, opacity) × BANDS: pixels in each vertical band of the slice, from the picture's left."""
        box = self.box
        bands = ((box.left + (np.arange(GRID) + 0.5) * box.width / GRID) * BANDS / self.shape[1]).astype(int)
        counts = self.cells[:TYPICAL].sum(axis=1, dtype=np.int32)
        return np.stack([np.bincount(bands, count, BANDS) for count in counts]) * box.width * box.height / GRID**2

    def outlines(self) -> Outlines:
        cells = self.cells
        return Outlines(_polygons(cells[LUNG], self.box), _polygons(cells[OPACITY], self.box))

    def _onto(self, side: int) -> Array:
        """The affine map from a cell's centre to its place on a square grid over the whole slice."""
        pixel = side / np.array(self.shape[::-1])
        scale = pixel * (self.box.width, self.box.height) / GRID
        return np.c_[np.diag(scale), pixel * (self.box.left, self.box.top) + (scale - 1) / 2]


def percent(opacity: float, lung: float) -> float:
    return round(float(100 * opacity / lung), 1) if lung else 0.0


def _polygons(mask: Array, box: Box) -> list[Polygon]:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = (cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0] for contour in contours)
    scale, origin = np.array([box.width, box.height]) / GRID, (box.left, box.top)
    return [
        np.rint((points + 0.5) * scale + origin).astype(int).ravel().tolist() for points in corners if len(points) > 2
    ]
