"""Group thin slices into slabs, and average them. A slab is steadier than a slice, and there are fewer to score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.errors import Refusal
from groundglass.imaging.volume import Slice
from groundglass.imaging.window import BLACK, lung_window

PROBE_MM = 25


@dataclass(frozen=True)
class Slab:
    grey: Grey | None
    """None if no slice could be decoded."""
    slices: tuple[Slice, ...]
    """Those that were."""
    refused: tuple[tuple[Slice, Refusal], ...]


def steps_of(slices: Sequence[Slice]) -> Array | None:
    """Millimetres from each slice to the next, where all positions are known."""
    positions = [item.position for item in slices if item.position is not None]
    return -np.diff(positions) if len(positions) == len(slices) > 1 else None


def lay_out(slices: Sequence[Slice], mm: float | None, has_lung: Callable[[Slice], bool]) -> list[tuple[Slice, ...]]:
    """Each slab's slices. One slab starts at the apex, so where the series begins changes nothing."""
    steps = steps_of(slices)
    step = 0 if steps is None else float(np.median(steps))
    # Off the half, so that rounding in the positions cannot decide between two counts.
    if not mm or step <= 0 or (count := int(mm / step + 0.45)) < 2:
        return [(item,) for item in slices]
    top = (slices[_apex(slices, max(1, round(PROBE_MM / step)), has_lung)].position or 0) + step / 2
    return [tuple(slab) for _, slab in groupby(slices, lambda item: (top - (item.position or 0)) // (count * step))]


def load(slices: Sequence[Slice]) -> Slab:
    """Averages in Hounsfield units, as a scanner does for a thick slice."""
    total, decoded, refused = None, [], []
    for item in slices:
        try:
            # Padding lies far below air, and would darken the mean.
            values = np.maximum(item.hounsfield(), np.float32(BLACK))
        except Refusal as refusal:
            # A fresh one, since the traceback would keep the file's bytes alive.
            refused.append((item, Refusal(refusal.reason, refusal.message)))
            continue
        total = values if total is None else np.add(total, values, out=total)
        decoded.append(item)
    grey = None if total is None else lung_window(np.divide(total, len(decoded), out=total))
    return Slab(grey, tuple(decoded), tuple(refused))


def _apex(slices: Sequence[Slice], stride: int, has_lung: Callable[[Slice], bool]) -> int:
    """The first slice with lung, found in strides and then by halving."""
    below = next((index for index in range(0, len(slices), stride) if has_lung(slices[index])), 0)
    above = max(below - stride, -1)
    while below - above > 1:
        middle = (above + below) // 2
        above, below = (above, middle) if has_lung(slices[middle]) else (middle, below)
    return below
