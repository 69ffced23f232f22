"""A slab's masks of lung and opacity: kept in a few kilobytes, and drawn at any size."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, resize
from groundglass.imaging.window import lung_window
from groundglass.reading.results import Outlines, Polygon

GRID = 224
"""A network's maps are smoothed up to this many cells a side before they are cut at one half."""
LUNG, OPACITY, TYPICAL = range(3)
"""Each lies within the one before. TYPICAL is the opacity that looks like the disease."""
AERATED, GROUND_GLASS, CONSOLIDATION = 1, 2, 3
"""The values of a label map, and the numbers of a Segmentation's segments."""
CONSOLIDATION_GREY = lung_window(np.array([[-200]]))[0, 0]
"""From −200 HU up, the usual cut for high opacity."""


@dataclass(frozen=True)
class Masks:
    shape: tuple[int, ...]
    """Of the slice."""
    box: Box
    """The part of the slice that the cells cover."""
    packed: bytes
    greys: bytes = b""
    """The slab's grey level at each cell of opacity, row by row."""
    lesions: bytes = b""
    """For each of those cells, its lesion's number in 16 bits, or 0 in a speck. Known once the whole scan is."""

    @classmethod
    def from_maps(cls, maps: Array, box: Box, grey: Grey) -> "Masks":
        """From rows × columns × probabilities. Where a network does not say what is typical, all opacity is."""
        lung, opacity, typical = (cv2.resize(maps[..., channel], (GRID, GRID)) > 0.5 for channel in (0, 1, -1))
        opacity |= typical
        greys = cv2.resize(box.cut(grey), (GRID, GRID))[opacity].tobytes()
        return replace(cls.from_cells(np.stack([lung | opacity, opacity, typical]), box, grey.shape), greys=greys)

    @classmethod
    def from_cells(cls, cells: Array, box: Box, shape: tuple[int, ...]) -> "Masks":
        return cls(shape, box, zlib.compress(np.packbits(cells).tobytes(), 1))

    @property
    def cells(self) -> Array:
        """Layers × GRID × GRID, as 0 and 1."""
        return np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8)).reshape(-1, GRID, GRID)

    def drawn(self) -> Array:
        """(lung, opacity) × rows × columns over the whole slice, as 0 and 1."""
        return np.stack([self._drawn(mask) for mask in self.cells[:TYPICAL]])

    def labels(self) -> Array:
        """Rows × columns over the whole slice: 0, AERATED, GROUND_GLASS or CONSOLIDATION."""
        dense = self._spread(np.frombuffer(self.greys, np.uint8) >= CONSOLIDATION_GREY).view(np.uint8)
        return np.asarray(self.drawn().sum(axis=0, dtype=np.uint8) + self._drawn(dense))

    def on_grid(self, side: int, layer: int) -> Array:
        """One layer as side × side over the whole slice, so that slabs with different crops can be stacked."""
        return cv2.warpAffine(self.cells[layer], self._onto(side), (side, side), flags=cv2.INTER_NEAREST)

    def within(self, kept: Array) -> "Masks":
        """Only what lies where `kept`, a square grid over the whole slice, is 1."""
        flags, border = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        inside = cv2.warpAffine(kept, self._onto(len(kept)), (GRID, GRID), flags=flags, borderMode=border)
        return self._reduced(self.cells & inside)

    def showing(self, lesions: Collection[int]) -> "Masks":
        """With no opacity but that of the lesions with these numbers. The rest is aerated lung."""
        cells = self.cells
        cells[OPACITY:] &= self._spread(np.isin(np.frombuffer(self.lesions, "<u2"), list(lesions)))
        return self._reduced(cells)

    def places(self, side: int) -> tuple[Array, Array]:
        """For each row of cells, and each column, its own on a square grid over the whole slice."""
        onto = self._onto(side)
        columns, rows = np.rint(np.diag(onto)[:, None] * np.arange(GRID) + onto[:, 2:]).clip(0, side - 1).astype(int)
        return rows, columns

    def lesion_percents(self) -> dict[int, float]:
        """How much of the lung each lesion fills, by its number."""
        counts, lung = np.bincount(np.frombuffer(self.lesions, "<u2")), np.count_nonzero(self.cells[LUNG])
        return {
            int(number): round(float(100 * counts[number] / lung), 2) for number in np.flatnonzero(counts) if number
        }

    def outlines(self) -> Outlines:
        numbers = np.frombuffer(self.lesions, "<u2")
        numbered, present = self._spread(numbers), np.flatnonzero(np.bincount(numbers)[1:]) + 1
        own = [
            (polygon, n) for n in present.tolist() for polygon in _polygons((numbered == n).view(np.uint8), self.box)
        ]
        return Outlines(_polygons(self.cells[LUNG], self.box), [polygon for polygon, _ in own], [n for _, n in own])

    def _spread(self, values: Array) -> Array:
        """GRID × GRID, from one value for each cell of opacity."""
        spread = np.zeros((GRID, GRID), values.dtype)
        spread[self.cells[OPACITY].view(bool)] = values
        return spread

    def _reduced(self, cells: Array) -> "Masks":
        """To cells that lie within its own."""
        kept = cells[OPACITY].view(bool)[self.cells[OPACITY].view(bool)]
        greys = np.frombuffer(self.greys, np.uint8)[kept].tobytes()
        lesions = self.lesions and np.frombuffer(self.lesions, "<u2")[kept].tobytes()
        return replace(self.from_cells(cells, self.box, self.shape), greys=greys, lesions=lesions)

    def _drawn(self, mask: Array) -> Array:
        layer = np.zeros(self.shape, np.uint8)
        self.box.cut(layer)[:] = resize(255 * mask, self.box.width, self.box.height) > 127
        return layer

    def _onto(self, side: int) -> Array:
        """The affine map from a cell's centre to its place on a square grid over the whole slice."""
        pixel = side / np.array(self.shape[::-1])
        scale = pixel * (self.box.width, self.box.height) / GRID
        return np.c_[np.diag(scale), pixel * (self.box.left, self.box.top) + (scale - 1) / 2]


def _polygons(mask: Array, box: Box) -> list[Polygon]:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = (cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0] for contour in contours)
    scale, origin = np.array([box.width, box.height]) / GRID, (box.left, box.top)
    return [
        np.rint((points + 0.5) * scale + origin).astype(int).ravel().tolist() for points in corners if len(points) > 2
    ]
