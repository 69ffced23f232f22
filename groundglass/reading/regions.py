"""Measures of slabs that are stacked on one grid, shared by the lungs' cleaning, the features and the findings."""

import cc3d
import cv2
import numpy as np

from groundglass.arrays import Array


def connected(stack: Array) -> Array:
    """Number the parts of slabs × rows × columns from 1. Cells join face to face, and only to their own value."""
    return np.asarray(cc3d.connected_components(stack, connectivity=6))


def outer_third(lungs: Array) -> Array:
    """Where a cell is no further from its slab's pleura than a third of the deepest one is."""
    depths = np.stack([cv2.distanceTransform(lung, cv2.DIST_L2, 3) for lung in (lungs > 0).astype(np.uint8)])
    return np.asarray(depths <= depths.max() / 3)
