"""Cut a slice down to what a network sees. Training and serving both come through here."""

from dataclasses import dataclass

import cv2
import numpy as np

from groundglass.arrays import Array, Grey

MARGIN = 0.08
SMALLEST_CROP = 0.4
"""Of the frame's side, so that an apex is not magnified beyond anything seen in training."""


@dataclass(frozen=True)
class Box:
    """A rectangle in a slice's pixels; `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def whole(cls, image: Array) -> "Box":
        return cls(0, 0, image.shape[1], image.shape[0])

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def cut(self, image: Array) -> Array:
        return image[self.top : self.bottom, self.left : self.right]


def resize(image: Array, width: int, height: int) -> Array:
    """Average when shrinking, so that a sharp kernel's noise does not alias."""
    shrinking = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def prepare(grey: Grey, box: Box, size: int) -> Grey:
    """The box's content, stretched to size × size."""
    return resize(box.cut(grey), size, size)


def box_for(crop: str, grey: Grey, lungs: Box) -> Box:
    """What a model sees, by its manifest's `crop`."""
    return lungs if crop == "lungs" else Box.whole(grey)


def frame_of(grey: Grey) -> Box:
    """The slice without the flat border that a viewer or a figure puts around it."""
    rows = np.flatnonzero(np.ptp(grey, axis=1) > 2)
    columns = np.flatnonzero(np.ptp(grey, axis=0) > 2)
    if min(len(rows), len(columns)) < 16:
        return Box.whole(grey)
    return Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)


def lung_box(lung: Array, frame: Box) -> Box:
    """The crop for a map of lung probability, of any resolution, that covers `frame`.

    Edges are quantiles of the map's mass. They move smoothly with the map, so rounding noise or a
    speck of bowel gas cannot make the crop jump.
    """
    mass = np.clip(2 * lung.astype(np.float32) - 0.5, 0, 1)
    if not mass.any():
        return frame
    x, width = _extent(mass.sum(axis=0), frame.width)
    y, height = _extent(mass.sum(axis=1), frame.height)
    width = max(width, 0.7 * height, SMALLEST_CROP * frame.width)
    height = max(height, 0.6 * width, SMALLEST_CROP * frame.height)
    left, right = _span(x, width, frame.width)
    top, bottom = _span(y, height, frame.height)
    return Box(frame.left + left, frame.top + top, frame.left + right, frame.top + bottom)


def _extent(profile: Array, pixels: int) -> tuple[float, float]:
    cumulative = np.concatenate([[0], np.cumsum(profile, dtype=np.float64)])
    low, high = np.interp([0.004, 0.996], cumulative / cumulative[-1], np.linspace(0, pixels, len(cumulative)))
    return (low + high) / 2, (high - low) * (1 + 2 * MARGIN)


def _span(centre: float, length: float, pixels: int) -> tuple[int, int]:
    start = min(max(0, round(centre - length / 2)), pixels - 1)
    return start, max(start + 1, min(pixels, round(centre + length / 2)))
