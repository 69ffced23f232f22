"""Turn a network's maps into outlines, areas and pictures, in the slice's own pixels."""

import base64
import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, resize
from groundglass.reading.results import KeySlice, Outlines, Polygon

GRID = 224
"""Maps are smoothed up to this many cells a side before they are cut at one half."""
BANDS = 256
LARGEST_PICTURE = 1024
ORANGE = (0, 140, 255)


@dataclass(frozen=True)
class Evidence:
    outlines: Outlines
    columns: Array
    """(lung, opacity) × BANDS: pixels in each vertical band of the slice, from the picture's left."""
    box: Box
    packed: bytes
    """The two masks over `box`, in about a kilobyte."""

    def drawn(self, shape: tuple[int, ...]) -> Array:
        """(lung, opacity) × rows × columns over the whole slice, as 0 and 1."""
        cells = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8)).reshape(2, GRID, GRID)
        layers = np.zeros((2, *shape), np.uint8)
        for layer, mask in zip(layers, cells, strict=True):
            self.box.cut(layer)[:] = resize(255 * mask, self.box.width, self.box.height) > 127
        return layers

    @property
    def percent(self) -> float:
        lung, opacity = self.columns.sum(axis=1)
        return percent(opacity, lung)


def percent(opacity: float, lung: float) -> float:
    return round(float(100 * opacity / lung), 1) if lung else 0.0


def masks(maps: Array, width: int = GRID, height: int = GRID) -> tuple[Array, Array]:
    """Lung, opacities included, and opacity, as 0 and 1."""
    lung, opacity = ((cv2.resize(maps[..., channel], (width, height)) > 0.5).view(np.uint8) for channel in (0, 1))
    return lung | opacity, opacity


def evidence_of(maps: Array, box: Box, slice_width: int) -> Evidence:
    lung, opacity = masks(maps)
    bands = ((box.left + (np.arange(GRID) + 0.5) * box.width / GRID) * BANDS / slice_width).astype(int)
    cell = box.width * box.height / GRID**2
    columns = np.stack([np.bincount(bands, mask.sum(axis=0, dtype=np.int32), BANDS) for mask in (lung, opacity)])
    packed = zlib.compress(np.packbits([lung, opacity]).tobytes(), 1)
    return Evidence(Outlines(_polygons(lung, box), _polygons(opacity, box)), columns * cell, box, packed)


def _polygons(mask: Array, box: Box) -> list[Polygon]:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = (cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0] for contour in contours)
    scale, origin = np.array([box.width, box.height]) / GRID, (box.left, box.top)
    return [
        np.rint((points + 0.5) * scale + origin).astype(int).ravel().tolist() for points in corners if len(points) > 2
    ]


def key_slice(index: int, grey: Grey, activation: Array | None, box: Box) -> KeySlice:
    overlay = None
    if activation is not None:
        heat = np.zeros((*grey.shape, 4), np.uint8)
        heat[..., :3] = ORANGE
        box.cut(heat)[..., 3] = resize(150 * activation[..., 0] / max(activation.max(), 1e-9), box.width, box.height)
        overlay = data_url(heat, "png")
    return KeySlice(index, grey.shape[1], grey.shape[0], data_url(grey), overlay)


def data_url(image: Array, kind: str = "jpeg") -> str:
    scale = LARGEST_PICTURE / max(image.shape)
    if scale < 1:
        image = resize(image, max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    _, encoded = cv2.imencode(f".{kind}", image, [cv2.IMWRITE_JPEG_QUALITY, 88] if kind == "jpeg" else [])
    return f"data:image/{kind};base64,{base64.b64encode(encoded.tobytes()).decode()}"
