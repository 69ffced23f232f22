"""Augmentation that imitates other scanners, patients' positions and ways of saving a slice."""

from dataclasses import replace

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, resize
from training.data.examples import Example, Rng


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def to_grey(image: Array) -> Grey:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def field(rng: Rng, shape: tuple[int, ...], cells: int) -> Array:
    """Smooth noise of about unit size, with `cells` bumps a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def rewindow(grey: Grey, rng: Rng) -> Grey:
    """Another lung window, as a different viewer would show it."""
    if rng.random() < 0.3:
        return grey
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.15))
    return to_grey(255 * ((levels - 0.5) * np.exp(rng.uniform(-0.2, 0.3)) + 0.5 + rng.uniform(-0.1, 0.08)))[grey]


def rescan(grey: Grey, rng: Rng) -> Grey:
    """Another slice thickness, kernel, dose, matrix and export."""
    image = grey.astype(np.float32)
    height, width = grey.shape
    if rng.random() < 0.25:
        # A thick slice, or a breath, averages neighbours whose edges lie a little apart.
        zoom = cv2.getRotationMatrix2D((width * rng.random(), height * rng.random()), 0, rng.uniform(0.98, 1.02))
        image = (image + cv2.warpAffine(image, zoom, (width, height), borderMode=cv2.BORDER_REPLICATE)) / 2
    if rng.random() < 0.5:
        noise = rng.standard_normal(grey.shape, np.float32)
        grain = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.3, 1.5), sigmaY=rng.uniform(0.3, 0.8))
        image += grain * (rng.uniform(1, 13) / grain.std())
    kernel = rng.random()
    if kernel < 0.3:
        image = blur(image, rng.uniform(0.4, 1.3))
    elif kernel < 0.55:
        image += rng.uniform(0.3, 1.5) * (image - blur(image, rng.uniform(0.7, 1.6)))
    if rng.random() < 0.15 and min(height, width) > 120:
        scale = rng.uniform(0.45, 0.85)
        image = resize(resize(image, round(width * scale), round(height * scale)), width, height)
    if rng.random() < 0.35:
        # Exports through a wider window have fewer grey levels, and their JPEG blocks are magnified.
        squeeze = rng.uniform(0.4, 1) if rng.random() < 0.5 else 1
        _, saved = cv2.imencode(".jpg", to_grey(image * squeeze), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96))])
        image = np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE), np.float32) / squeeze
    return to_grey(image)


def reframe(example: Example, box: Box, rng: Rng, fill: int | None = None) -> Example:
    """Cut out `box`, which may reach past the picture, and tilt it."""
    centre = ((box.left + box.right) / 2, (box.top + box.bottom) / 2)
    matrix = cv2.getRotationMatrix2D(centre, rng.normal(0, 7) if rng.random() < 0.6 else 0, 1)
    matrix[:, 2] -= (box.left, box.top)
    size = (box.width, box.height)
    border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    grey: Array = cv2.warpAffine(example.grey, matrix, size, borderMode=border, borderValue=(fill or 0,))
    masks = cv2.warpAffine(np.ascontiguousarray(example.masks).view(np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
    return replace(example, grey=grey, masks=masks.view(np.int8))


def turned(example: Example, mirrored: bool, turns: int) -> Example:
    """Mirrored, then turned anticlockwise by quarters."""
    step = -1 if mirrored else 1
    grey, masks = (np.ascontiguousarray(np.rot90(part[:, ::step], turns)) for part in (example.grey, example.masks))
    return replace(example, grey=grey, masks=masks)


def jitter(box: Box, rng: Rng, low: float, high: float) -> Box:
    """Move each side outwards by between `low` and `high` of the box's size."""
    left, top, right, bottom = rng.uniform(low, high, 4) * (box.width, box.height, box.width, box.height)
    return Box(round(box.left - left), round(box.top - top), round(box.right + right), round(box.bottom + bottom))


def annotate(grey: Grey, rng: Rng) -> Grey:
    """The letters and arrows that viewers and figures burn in."""
    grey = grey.copy()
    height, width = grey.shape
    for _ in range(rng.integers(1, 4)):
        x, y, shade = int(rng.integers(width)), int(rng.integers(height)), (int(rng.choice([0, 255])),)
        if rng.random() < 0.6:
            cv2.putText(grey, words(rng, 6), (x, y), 0, rng.uniform(0.25, 0.6) * width / 224, shade, 1, cv2.LINE_AA)
        else:
            dx, dy = (int(reach) for reach in rng.uniform(-0.1, 0.1, 2) * width)
            cv2.arrowedLine(grey, (x, y), (x + dx, y + dy), shade, int(rng.integers(1, 3)), cv2.LINE_AA, tipLength=0.3)
    return grey


def words(rng: Rng, longest: int) -> str:
    letters = list("abcdefghiklmnoprstuvy     ABCDELPRST0123456789.:")
    return "".join(rng.choice(letters, rng.integers(1, longest + 1)))
