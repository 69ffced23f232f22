"""A drawn chest, which the lung finder takes for one. It is the page's example, and the tests' phantom."""

import cv2
import numpy as np

from groundglass.arrays import Array

SIDE, PIXEL_MM = 256, 1.35


def chest(height: float = 0.5, opacity: str | None = None) -> Array:
    """Hounsfield units at a height from 0 (neck) to 1 (abdomen). `opacity` is "right" or "left"."""
    rng = np.random.default_rng(round(height * 1000))
    image = np.full((SIDE, SIDE), -1000, np.float32)
    cv2.ellipse(image, (128, 130), (116, 84), 0, 0, 360, -90, -1)
    cv2.ellipse(image, (128, 130), (108, 77), 0, 0, 360, 45, -1)
    for angle in np.radians(np.arange(10, 360, 30) + 60 * height):
        cv2.circle(image, (round(128 + 100 * np.cos(angle)), round(130 + 70 * np.sin(angle))), 3, 500, -1)
    lungs = np.zeros((SIDE, SIDE), np.uint8)
    if 0.1 < height < 0.9:
        size = np.sin(np.pi * (height - 0.05) / 0.9) ** 0.6
        for x, tilt in ((80, 8), (176, -8)):
            cv2.ellipse(lungs, (x, 130), (round(43 * size), round(60 * size)), tilt, 0, 360, 1, -1)
        cv2.ellipse(lungs, (134, 112), (round(33 * size), round(30 * size)), 0, 0, 360, 0, -1)
        cv2.circle(lungs, (128, 170), 20, 0, -1)
    tissue = np.full_like(image, -850)
    for x, outward in ((106, np.pi), (154, 0)):
        for angle in outward + np.array([-1.1, 0, 1.1]) + rng.uniform(-0.3, 0.3, 3):
            reach = rng.uniform(14, 30)
            cv2.line(tissue, (x, 134), (round(x + reach * np.cos(angle)), round(134 + reach * np.sin(angle))), 0)
    tissue[rng.random(tissue.shape) < 0.004] = 100
    if opacity:
        patch = np.zeros_like(image)
        for x, y, radius in ((54, 150, 17), (68, 174, 18), (50, 118, 11)):
            cv2.circle(patch, (x if opacity == "right" else SIDE - x, y), radius, 1, -1)
        tissue += cv2.GaussianBlur(patch, (0, 0), 3) * (
            480 + cv2.GaussianBlur(rng.normal(0, 400, patch.shape), (0, 0), 1.2)
        )
    image[lungs > 0] = tissue[lungs > 0]
    cv2.circle(image, (128, 172), 13, 350, -1)
    return np.rint(cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, 8, image.shape)).astype(np.int16)
