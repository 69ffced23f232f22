"""The slices that carry a verdict, as pictures."""

import base64

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, resize
from groundglass.reading.results import KeySlice

KEY_SLICES = 4
LARGEST_PICTURE = 1024
ORANGE = (0, 140, 255)


def key_places(positive: Array, parts: Array) -> list[int]:
    """The slab that adds most to the study's probability, then the most positive others.

    They are kept apart, so that they do not all show one lesion.
    """
    places = [int(np.argmax(positive * parts + 1e-9 * parts))]
    for place in np.argsort(-positive, kind="stable").tolist():
        if len(places) < KEY_SLICES and all(abs(place - other) >= len(parts) / 12 for other in places):
            places.append(place)
    return places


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
