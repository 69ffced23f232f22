"""Clean a scan's lungs in 3D: stomach, bowel, trachea and outside air are not joined to them."""

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.reading import regions

SIDE = 96
"""Of the grid on which slabs are stacked."""
MAJOR = 0.15
"""A part with this much of the largest part's volume is lung wherever it lies."""
MINOR = 0.01
"""From here up, a part is lung if it lies between the apex and the base: an island in a consolidated lobe."""


def true_lung(stack: Array) -> Array:
    """From slabs × rows × columns of 0 and 1, the same with the strays removed and a cell's margin added."""
    labels = regions.connected(stack)
    count = int(labels.max())
    areas = np.stack([np.bincount(slab.ravel(), minlength=count + 1) for slab in labels])
    areas[:, 0] = 0
    sizes = areas.sum(axis=0)
    major = sizes >= max(1, MAJOR * sizes.max())
    levels = np.flatnonzero(areas[:, major].any(axis=1))
    between = areas[levels[0] : levels[-1] + 1].sum(axis=0) if len(levels) else 0 * sizes
    kept = (major | ((sizes >= MINOR * sizes.max()) & (2 * between > sizes))).astype(np.uint8)
    return np.stack([cv2.dilate(kept[slab], np.ones((3, 3), np.uint8)) for slab in labels])
