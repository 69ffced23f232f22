"""How much of the chest a series covers, and how much of its lung is opaque."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from groundglass.arrays import Array
from groundglass.reading.evidence import percent
from groundglass.reading.results import Coverage, Involvement
from groundglass.reading.scoring import Seen

SHORTEST_LUNGS_MM = 120
GAP = 1.6
"""A step this many times the usual one is a gap."""
CLOSED_END = 0.2
"""A series reaches past the lungs' end if its last slice has less than this of its widest slice's lung."""


def thicknesses(seen: Sequence[Seen]) -> Array:
    """The millimetres that each slice stands for, or 1 each where positions are unknown."""
    steps = _steps(seen)
    if steps is None:
        return np.ones(len(seen))
    # A slice beside a gap does not speak for what is missing.
    steps = np.minimum(steps, 4 * np.median(steps))
    return np.asarray((np.append(steps[0], steps) + np.append(steps, steps[-1])) / 2)


def coverage_of(seen: Sequence[Seen]) -> Coverage:
    if len(seen) == 1:
        return "slice"
    steps = _steps(_lungs_and_neighbours(seen))
    if steps is None or steps.sum() < SHORTEST_LUNGS_MM or steps.max() > GAP * np.median(steps):
        return "partial"
    ends = [item.lung_share for item in (seen[0], seen[-1]) if item.score]
    return "whole" if max(ends, default=0) < CLOSED_END * max(item.lung_share for item in seen) else "partial"


def involvement_of(seen: Sequence[Seen], oriented: bool) -> dict[Literal["both", "right", "left"], Involvement]:
    """Sides need an orientation; millilitres need the whole lungs, evenly spaced."""
    steps = _steps(_lungs_and_neighbours(seen))
    even = steps is not None and np.ptp(steps) <= 0.1 * np.median(steps)
    measurable = even and coverage_of(seen) == "whole" and all(item.slice.pixel_area for item in seen)
    pairs = zip(seen, thicknesses(seen), strict=True)
    columns = np.sum(
        [i.score.evidence.columns * depth * (i.slice.pixel_area or 1) for i, depth in pairs if i.score], axis=0
    )

    def part(bands: Array) -> Involvement:
        lung, opacity = bands.sum(axis=1)
        volumes = (round(float(lung) / 1000), round(float(opacity) / 1000)) if measurable else (None, None)
        return Involvement(percent(opacity, lung), *volumes)

    if not oriented:
        return {"both": part(columns)}
    middle = _midline(columns[0])
    return {"both": part(columns), "right": part(columns[:, :middle]), "left": part(columns[:, middle:])}


def _midline(lung: Array) -> int:
    """The band near the picture's middle with the least lung: the mediastinum."""
    bands = np.arange(len(lung))
    off_centre = np.abs(bands - len(lung) / 2) / len(lung)
    # The slight pull to the middle settles a plateau, as beside a removed lung.
    return int(np.where(off_centre < 0.13, lung + off_centre * 0.1 * (lung.max() + 1), np.inf).argmin())


def _lungs_and_neighbours(seen: Sequence[Seen]) -> Sequence[Seen]:
    scored = [i for i, item in enumerate(seen) if item.score]
    return seen[max(scored[0] - 1, 0) : scored[-1] + 2]


def _steps(seen: Sequence[Seen]) -> Array | None:
    positions = [item.slice.position for item in seen if item.slice.position is not None]
    return -np.diff(positions) if len(positions) == len(seen) > 1 else None
