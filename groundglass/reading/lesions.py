"""Find a scan's lesions, the opacities that are connected in 3D, and measure each.

Slabs have crops of their own, so their cells are joined on a coarse common grid, and measured at their own resolution.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.window import from_lung_window
from groundglass.reading import extent, regions
from groundglass.reading.cleaning import SIDE
from groundglass.reading.masks import CONSOLIDATION_GREY, GRID, LUNG, OPACITY, Masks
from groundglass.reading.results import SIDES, ZONES, Involvement, Lesion, Lungs, Zone
from groundglass.reading.scoring import Scan, SlabResult

LEAST_SECTION, LEAST_VOLUME = 0.002, 0.0001
"""Of the lungs' widest section, and of their volume: in an adult, about 8 mm across and half a millilitre."""
TIP = 0.01
"""A lung's height runs between the slabs that have this much of its widest section."""


@dataclass(frozen=True)
class Found:
    scan: Scan
    """Its masks now say which lesion each cell of opacity is part of."""
    lesions: list[Lesion]
    involvement: dict[Lungs, Involvement]
    zones: list[Zone] | None
    """These two give the lungs' sizes, with no opacity counted in yet."""


def find_lesions(scan: Scan, hounsfield: bool) -> Found:
    """Sides need an orientation, zones the whole lungs too, and densities a source in `hounsfield` units."""
    stack, whole = _Stack.of(scan), extent.coverage_of(scan) == "whole"
    sums, zoned = _Sums.over(stack), whole and scan.oriented
    lung_ml = stack.size / 1000 if whole and extent.evenly_measured(scan) else None
    speck = (sums.widest < LEAST_SECTION * stack.sections.sum(axis=1).max()) | (sums.size < LEAST_VOLUME * stack.size)
    order = np.argsort(-sums.size, kind="stable")
    order = order[~speck[order]]
    numbers = np.zeros(len(sums.size), "<u2")
    numbers[order] = np.arange(1, len(order) + 1)

    def lesion(label: int) -> Lesion:
        size, place = sums.size[label], sums.key[label]
        slab, shares = stack.slabs[place], sums.zones[label] / size
        x, y, across = slab.section(slab.cells[stack.labels_in(place) == label])
        return Lesion(
            number=int(numbers[label]),
            side=SIDES[stack.sides[label]] if scan.oriented else None,
            zone=ZONES[shares.argmax()] if zoned else None,
            zone_shares={zone: _fine(share) for zone, share in zip(ZONES, shares, strict=True)} if zoned else None,
            percent=_fine(100 * size / stack.size),
            ml=None if lung_ml is None else round(float(size) / 1000, 1),
            diameter_mm=round(across * slab.pixel_area**0.5) if slab.pixel_area else None,
            mean_hu=round(float(from_lung_window(sums.grey[label] / size))) if hounsfield else None,
            consolidation=_fine(sums.dense[label] / size) if hounsfield else None,
            peripheral=round(float(sums.outer[label] / size), 2),
            key_slice=slab.middle,
            x=x,
            y=y,
        )

    def lung(share: float) -> Involvement:
        return Involvement(0, None if lung_ml is None else round(lung_ml * share), lung_share=round(share, 6))

    thirds = np.einsum("ps,psz->sz", stack.volumes, stack.thirds) / stack.size
    involvement: dict[Lungs, Involvement] = {"both": lung(1.0)}
    if scan.oriented:
        involvement |= {side: lung(float(share)) for side, share in zip(SIDES, thirds.sum(axis=1), strict=True)}
    zones = [Zone(SIDES[s], ZONES[z], 0, 0, round(float(share), 6)) for (s, z), share in np.ndenumerate(thirds)]
    slabs = list(scan.slabs)
    for place, slab in enumerate(stack.slabs):
        slabs[slab.place] = _numbered(slabs[slab.place], numbers[stack.labels_in(place)])
    return Found(replace(scan, slabs=slabs), list(map(lesion, order)), involvement, zones if zoned else None)


@dataclass(frozen=True)
class _Slab:
    """A scored slab's cells."""

    place: int
    middle: int
    """Its middle slice's index in the reading."""
    masks: Masks
    thickness: float
    pixel_area: float | None
    lung: Array
    """How many cells of lung lie in each of the common grid's columns."""
    cells: Array
    """Those of opacity, as flat indices."""
    on_grid: Array
    """Where each of those lies on the common grid, as a flat index."""

    @classmethod
    def of(cls, place: int, middle: int, masks: Masks, thickness: float, pixel_area: float | None) -> "_Slab":
        layers, (rows, columns) = masks.cells, masks.places(SIDE)
        lung = np.bincount(columns, layers[LUNG].sum(axis=0, dtype=np.uint16), SIDE)
        cells = np.flatnonzero(layers[OPACITY].view(bool)).astype(np.uint16)
        on_grid = (rows[cells // GRID] * SIDE + columns[cells % GRID]).astype(np.uint16)
        return cls(place, middle, masks, thickness, pixel_area, lung, cells, on_grid)

    @property
    def cell_area(self) -> float:
        return self.masks.box.width * self.masks.box.height / GRID**2 * (self.pixel_area or 1)

    def section(self, cells: Array) -> tuple[int, int, float]:
        """Of the largest piece that these cells form: the x and y nearest its middle, and its span, in pixels."""
        box, marked = self.masks.box, np.zeros((GRID, GRID), np.uint8)
        marked.put(cells, 1)
        pieces = cv2.connectedComponents(marked)[1].take(cells)
        cells = cells[pieces == np.bincount(pieces).argmax()]
        size = np.array([box.width, box.height]) / GRID
        points = (np.column_stack([cells % GRID, cells // GRID]) + 0.5) * size + (box.left, box.top)
        x, y = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
        hull = cv2.convexHull(points.astype(np.float32))
        return int(x), int(y), float(np.linalg.norm(hull - hull[:, 0], axis=-1).max() + size.mean() / 2)


@dataclass(frozen=True)
class _Stack:
    """The scored slabs. Areas and volumes are in millimetres where the source has them."""

    slabs: list[_Slab]

    @classmethod
    def of(cls, scan: Scan) -> "_Stack":
        measures = zip(scan.slabs, extent.middle_slices(scan), extent.slab_thicknesses(scan), strict=True)
        return cls(
            [
                _Slab.of(place, middle, slab.score.masks, thickness, slab.slices[0].pixel_area)
                for place, (slab, middle, thickness) in enumerate(measures)
                if slab.score
            ]
        )

    @cached_property
    def thicknesses(self) -> Array:
        return np.array([slab.thickness for slab in self.slabs])

    @cached_property
    def columns(self) -> Array:
        """Slabs × the grid's columns: the area of lung."""
        return np.array([slab.lung * slab.cell_area for slab in self.slabs])

    @cached_property
    def midline(self) -> int:
        return extent.midline(self.thicknesses @ self.columns)

    @cached_property
    def sections(self) -> Array:
        """Slabs × (the picture's left, its right): the area of lung."""
        return np.add.reduceat(self.columns, [0, self.midline], axis=1)

    @cached_property
    def volumes(self) -> Array:
        return self.sections * self.thicknesses[:, None]

    @cached_property
    def size(self) -> float:
        return max(float(self.volumes.sum()), 1e-9)

    @cached_property
    def thirds(self) -> Array:
        """Slabs × sides × zones: the share of a slab that lies in each third of that lung's height."""
        edges, shares = np.append(0, np.cumsum(self.thicknesses)), []
        for areas in self.sections.T:
            first, last = np.flatnonzero(areas >= TIP * areas.max())[[0, -1]]
            cuts = np.linspace(edges[first], edges[last + 1], 4)
            cuts[[0, -1]] = -np.inf, np.inf
            shares.append(np.diff(np.clip(edges[:, None], cuts[:-1], cuts[1:]), axis=0) / self.thicknesses[:, None])
        return np.stack(shares, axis=1)

    @cached_property
    def labels(self) -> Array:
        """Slabs × the grid's cells. Opacities are parted at the midline, where the two lungs may touch."""
        opaque = np.zeros((len(self.slabs), SIDE * SIDE), np.uint8)
        for marks, slab in zip(opaque, self.slabs, strict=True):
            marks[slab.on_grid] = 1
        sided = opaque.reshape(-1, SIDE, SIDE) << (np.arange(SIDE) >= self.midline).view(np.uint8)
        return regions.connected(sided).reshape(opaque.shape)

    @cached_property
    def sides(self) -> Array:
        """For each label, 0 on the picture's left and 1 on its right."""
        sides = np.zeros(int(self.labels.max()) + 1, int)
        right = self.labels.reshape(-1, SIDE)[:, self.midline :]
        sides[right[right > 0]] = 1
        return sides

    def labels_in(self, place: int) -> Array:
        """For each of a slab's cells of opacity."""
        return np.asarray(self.labels[place][self.slabs[place].on_grid])


@dataclass(frozen=True)
class _Sums:
    """One row a label. All but `widest` and `key` are summed over its volume."""

    size: Array
    grey: Array
    dense: Array
    outer: Array
    zones: Array
    widest: Array
    key: Array
    """The slab that has its widest section."""

    @classmethod
    def over(cls, stack: _Stack) -> "_Sums":
        count = len(stack.sides)
        sums, zones, widest, key = np.zeros((4, count)), np.zeros((count, 3)), np.zeros(count), np.zeros(count, int)
        outer = regions.outer_third(np.stack([slab.masks.on_grid(SIDE, LUNG) for slab in stack.slabs]))
        for place, slab in enumerate(stack.slabs):
            labels, greys = stack.labels_in(place).astype(np.intp), np.frombuffer(slab.masks.greys, np.uint8)
            weights = (None, greys, greys >= CONSOLIDATION_GREY, outer[place].take(slab.on_grid))
            areas = slab.cell_area * np.array([np.bincount(labels, weight, count) for weight in weights])
            sums += slab.thickness * areas
            zones += slab.thickness * areas[0, :, None] * stack.thirds[place, stack.sides]
            key[areas[0] > widest] = place
            widest = np.maximum(widest, areas[0])
        return cls(sums[0], sums[1], sums[2], sums[3], zones, widest, key)


def _numbered(slab: SlabResult, numbers: Array) -> SlabResult:
    assert slab.score
    return replace(slab, score=replace(slab.score, masks=replace(slab.score.masks, lesions=numbers.tobytes())))


def _fine(value: float) -> float:
    """Fine enough that the totals can be made again from a reading's own numbers."""
    return round(float(value), 4)
