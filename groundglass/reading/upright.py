"""Turn a volume upright where no header says which way it lies."""

from dataclasses import replace
from functools import partial

import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.volume import Slice, Volume
from groundglass.reading import slabs
from groundglass.reading.lungs import LungFinder

PROBES = 5
SURE = 0.8


def turns_of(volume: Volume, finder: LungFinder) -> int:
    """Quarter turns anticlockwise from upright: 0 unless the slices with lung in them agree on another."""
    if volume.oriented:
        return 0
    places = dict.fromkeys(int(len(volume.slices) * (probe + 0.5) / PROBES) for probe in range(PROBES))
    greys = (slabs.load([volume.slices[place]]).grey for place in places)
    found = [lungs for grey in greys if grey is not None and (lungs := finder.find([grey])[0]).present]
    if not found:
        return 0
    votes = np.average([lungs.turns for lungs in found], axis=0, weights=[lungs.share for lungs in found])
    return int(votes.argmax()) if votes.max() >= SURE else 0


def turned_back(volume: Volume, turns: int) -> Volume:
    def hounsfield(item: Slice) -> Array:
        return np.ascontiguousarray(np.rot90(item.hounsfield(), -turns))

    if not turns:
        return volume
    return replace(volume, slices=tuple(replace(item, hounsfield=partial(hounsfield, item)) for item in volume.slices))
