"""A phantom whose lesions are known exactly, and a reader whose networks outline it by thresholds."""

import copy
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from groundglass.imaging.synthetic import PIXEL_MM, SIDE
from groundglass.models.manifest import PICTURE_KINDS
from tests.phantom import dataset

LUNGS_MM, MARGIN_MM = 180, 10
LUNGS = {"right": (72, 128), "left": (184, 128)}
POSES = {
    "supine": ([1, 0, 0, 0, 1, 0], lambda image: image),
    "mirrored": ([-1, 0, 0, 0, 1, 0], np.fliplr),
    "prone": ([-1, 0, 0, 0, -1, 0], lambda image: image[::-1, ::-1]),
    "on the side": ([0, 1, 0, -1, 0, 0], lambda image: image[:, ::-1].T),
}


@dataclass(frozen=True)
class Known:
    """A cylinder, from `top` to `bottom` millimetres below the apex."""

    side: str
    zone: str
    centre: tuple[int, int]
    radius: int
    top: int
    bottom: int
    hounsfield: int = -500

    @property
    def section(self):
        return cv2.circle(np.zeros((SIDE, SIDE), np.uint8), self.centre, self.radius, 1, -1) > 0

    @property
    def ml(self):
        return self.section.sum() * PIXEL_MM**2 * (self.bottom - self.top) / 1000


KNOWN = [
    Known("right", "lower", (72, 128), 26, 105, 165),
    Known("left", "upper", (184, 150), 16, 10, 50, hounsfield=-100),
    Known("right", "upper", (72, 190), 9, 15, 55),
    Known("left", "middle", (184, 90), 10, 80, 100),
]
"""Largest first. The first reaches into the middle zone, and the third into the outer third."""
SPECK = Known("left", "lower", (184, 128), 2, 140, 145)


def lung_section():
    section = np.zeros((SIDE, SIDE), np.uint8)
    for centre in LUNGS.values():
        cv2.ellipse(section, centre, (44, 78), 0, 0, 360, 1, -1)
    return section > 0


def hounsfield(depth, lesions):
    image = np.random.default_rng(0).integers(30, 60, (SIDE, SIDE), np.int16)
    if 0 < depth < LUNGS_MM:
        image[lung_section()] = -850
    for lesion in lesions:
        if lesion.top < depth < lesion.bottom:
            image[lesion.section] = lesion.hounsfield
    return image


def images(lesions=(*KNOWN, SPECK), pose="supine", step=5, **attributes):
    """From head to foot, with Instance Numbers from 101."""
    orientation, turn = POSES[pose]
    depths = np.arange(step / 2 - MARGIN_MM, LUNGS_MM + MARGIN_MM, step)
    return [
        dataset(
            np.ascontiguousarray(turn(hounsfield(depth, lesions))),
            -depth,
            **{"ImageOrientationPatient": orientation, "InstanceNumber": 101 + place} | attributes,
        )
        for place, depth in enumerate(depths)
    ]


def thresholding(reader):
    """A copy of the reader. Its one model, `default`, reads slabs of 5 mm, and gives each a probability of one half."""

    def masks(greys):
        lungs = np.array([ndimage.binary_fill_holes(grey < 160) for grey in greys])
        inside = np.array([cv2.erode(lung.view(np.uint8), None, iterations=2) > 0 for lung in lungs])
        return np.stack([lungs, inside & (greys > 122)], axis=-1).astype(np.float32)

    def finder(greys):
        chest = np.array(PICTURE_KINDS) == "chest"
        return {"outlines": masks(greys), "kind": np.tile(chest.astype(float), (len(greys), 1))}

    def classifier(greys):
        halves = np.full((len(greys), len(model.manifest.members), 2), 0.5)
        return {"outlines": masks(greys), "probabilities": halves[:, 0], "members": halves}

    own, model = copy.copy(reader), copy.copy(reader.classifiers["default"])
    own.finder, own.classifiers = copy.copy(reader.finder), {"default": model}
    own.finder._network, model._network = finder, classifier
    model.manifest = model.manifest.model_copy(update={"slab_mm": 5, "size": 224})
    own.finder.manifest = own.finder.manifest.model_copy(update={"size": 128})
    return own
