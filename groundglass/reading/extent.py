"""How much of the chest a scan covers, how thick its slabs are, and how much of it went unread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason
from groundglass.imaging.volume import Slice
from groundglass.reading.results import Coverage
from groundglass.reading.scoring import Scan, SlabResult
from groundglass.reading.slabs import steps_of

SHORTEST_LUNGS_MM = 120
LONGEST_STEP_MM = 60
"""Slices further apart than this could miss a lobe, however evenly they lie."""
GAP = 1.6
"""A step this many times those around it is a gap."""
CLOSED_END = 0.2
"""A series reaches past the lungs' end if its last slab has less than this of its widest slab's lung."""


@dataclass(frozen=True)
class Unread:
    images: int = 0
    may_hide_lung: bool = False


def thicknesses(slices: Sequence[Slice]) -> Array:
    """The millimetres that each slice stands for, or 1 each where positions are unknown."""
    steps = steps_of(slices)
    if steps is None:
        return np.ones(len(slices))
    # A slice beside a gap does not speak for what is missing.
    steps = np.minimum(steps, 4 * np.median(steps))
    return np.asarray((np.append(steps[0], steps) + np.append(steps, steps[-1])) / 2)


def slab_thicknesses(scan: Scan) -> Array:
    starts = np.cumsum([0, *(len(slab.slices) for slab in scan.slabs[:-1])])
    return np.add.reduceat(thicknesses(scan.slices), starts)


def middle_slices(scan: Scan) -> list[int]:
    """Each slab's, by its index among the scan's slices."""
    counts = np.array([len(slab.slices) for slab in scan.slabs])
    return (np.cumsum(counts) - counts // 2 - 1).tolist()


def coverage_of(scan: Scan) -> Coverage:
    if len(scan.slices) == 1:
        return "slice"
    steps = steps_of(_lungs_and_neighbours(scan.slabs))
    if steps is None or steps.sum() < SHORTEST_LUNGS_MM or steps.max() > LONGEST_STEP_MM or _missing(steps):
        return "partial"
    ends = [slab.lung_share for slab in (scan.slabs[0], scan.slabs[-1]) if slab.score]
    return "whole" if max(ends, default=0) < CLOSED_END * max(slab.lung_share for slab in scan.slabs) else "partial"


def unread_in(scan: Scan, unplaced: int) -> Unread:
    """Counts damaged images and those that a gap in the lungs lacks. `unplaced` ones could lie anywhere."""
    near = _lungs_and_neighbours(scan.slabs)
    # A picture that is no axial chest CT is not one of the scan's slices.
    lost = [item for item, refusal in scan.refused if refusal.reason not in (Reason.NOT_AXIAL, Reason.NOT_CHEST_CT)]
    steps = steps_of(near)
    missing = 0 if steps is None else _missing(steps)
    top = np.inf if scan.slabs[0].score else near[0].position or 0
    bottom = -np.inf if scan.slabs[-1].score else near[-1].position or 0
    among_lungs = sum(item.position is None or bottom <= item.position <= top for item in lost)
    in_lungs = max(unplaced + among_lungs, missing)
    return Unread(in_lungs + len(lost) - among_lungs, in_lungs > 0)


def evenly_measured(scan: Scan) -> bool:
    """Whether its voxels through the lungs have one known size."""
    steps = steps_of(_lungs_and_neighbours(scan.slabs))
    even = steps is not None and np.ptp(steps) <= 0.1 * np.median(steps)
    return bool(even and all(item.pixel_area for item in scan.slices))


def midline(lung: Array) -> int:
    """Of the vertical bands near the picture's middle, the one with the least lung: the mediastinum."""
    bands = np.arange(len(lung))
    off_centre = np.abs(bands - len(lung) / 2) / len(lung)
    # The slight pull to the middle settles a plateau, as beside a removed lung.
    return int(np.where(off_centre < 0.13, lung + off_centre * 0.1 * (lung.max() + 1), np.inf).argmin())


def _missing(steps: Array) -> int:
    """Judged by the steps nearby, since some series are thinner through part of the chest."""
    nearby = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(steps, 3, "reflect"), 7), axis=1)
    usual = np.maximum(np.minimum(nearby, np.median(steps)) if len(steps) < 7 else nearby, 1e-3)
    return int(np.sum(np.rint(steps / usual)[steps > GAP * usual] - 1))


def _lungs_and_neighbours(slabs: Sequence[SlabResult]) -> list[Slice]:
    scored = [i for i, slab in enumerate(slabs) if slab.score]
    return [item for slab in slabs[max(scored[0] - 1, 0) : scored[-1] + 2] for item in slab.slices]
