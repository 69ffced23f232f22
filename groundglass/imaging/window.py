"""The lung window, which every model sees."""

import cv2
import numpy as np

from groundglass.arrays import Array, Grey

LEVEL = -600
WIDTH = 1500
BLACK = LEVEL - WIDTH / 2


def lung_window(hounsfield: Array) -> Grey:
    """Map Hounsfield units onto 0 to 255."""
    # Without the floor, the absolute value would turn padding below the window white.
    above_black = np.subtract(hounsfield, BLACK, dtype=np.float32)
    np.maximum(above_black, 0, out=above_black)
    return np.asarray(cv2.convertScaleAbs(above_black, alpha=255 / WIDTH), np.uint8)


def from_lung_window(grey: Grey) -> Array:
    """The Hounsfield units that a lung-window picture stands for. `lung_window` gives the picture back exactly."""
    return np.asarray(grey * np.float32(WIDTH / 255) + np.float32(BLACK))
