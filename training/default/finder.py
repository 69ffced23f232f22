"""Train the lung finder.

Only five training patients have lung masks. A teacher learns from them and model-labels every other
training slice; the finder then learns from all of them, and learns to guard.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import keras
import numpy as np
from scipy.special import expit

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, frame_of, lung_box, prepare, resize
from groundglass.models.manifest import PICTURE_KINDS
from training.default import impostors, lesions, scanners
from training.default.examples import VOLUME_SOURCES, Example, Pool, soft_mask
from training.default.fitting import UNKNOWN, Draw, fit
from training.default.networks import finder_network
from training.default.scanners import Rng
from training.hub import Tensors

SIZE = 128
MASKED_SHARES = {"medseg-volumes": 0.7, "medseg-slices": 0.18, "coronacases": 0.12}
FINDER_SHARES = {
    "medseg-volumes": 0.3,
    "medseg-slices": 0.07,
    "coronacases": 0.12,
    "sars-cov-2": 0.13,
    "ucsd": 0.18,
    "iq-oth-nccd": 0.11,
    "tcia-volumes": 0.09,
}


def model_label(examples: Sequence[Example], imagenet: Tensors, steps: int, seed: int, folder: Path) -> list[Example]:
    """Fill in the masks that the data sets lack."""
    masked = [example for example in examples if example.sample.source in MASKED_SHARES]
    draw = _drawing(masked, MASKED_SHARES, guard=False)
    teacher = fit(lambda: finder_network(SIZE, imagenet), draw, steps, seed, folder / "teacher")
    wholes = _outlines(teacher, examples, [Box.whole(example.grey) for example in examples])
    boxes = [lung_box(maps[..., 0], Box.whole(example.grey)) for example, maps in zip(examples, wholes, strict=True)]
    closer = _outlines(teacher, examples, boxes)
    return [_labelled(*parts) for parts in zip(examples, wholes, boxes, closer, strict=True)]


def train_finder(examples: Sequence[Example], imagenet: Tensors, steps: int, seed: int, folder: Path) -> keras.Model:
    draw = _drawing(examples, FINDER_SHARES, guard=True)
    return fit(lambda: finder_network(SIZE, imagenet), draw, steps, seed, folder / "lung-finder")


def _outlines(teacher: keras.Model, examples: Sequence[Example], boxes: Sequence[Box]) -> Array:
    images = np.stack([prepare(example.grey, box, SIZE) for example, box in zip(examples, boxes, strict=True)])
    return np.asarray(expit(teacher.predict(images[..., None], verbose=0)["outlines"]))


def _labelled(example: Example, whole: Array, box: Box, closer: Array) -> Example:
    if example.sample.lung_mask:
        return example
    height, width = example.grey.shape
    maps = resize(whole, width, height)
    box.cut(maps)[:] = (box.cut(maps) + 2 * resize(closer, box.width, box.height)) / 3
    lung = ((maps[..., 0] > 0.5) | (example.opacity > 0)).astype(np.int8)
    opacity = example.opacity
    if np.all(opacity == UNKNOWN):
        # Only where the teacher is sure. Other diseases' opacities count too: outlines do not diagnose.
        opacity = np.full_like(opacity, UNKNOWN)
        doubtful = maps[..., 1] > (0.03 if example.covid else 0.5)
        opacity[cv2.dilate(doubtful.astype(np.uint8), np.ones((7, 7), np.uint8)) == 0] = 0
        opacity[(maps[..., 1] > 0.7) & (lung > 0)] = 1
    return replace(example, lung=lung, opacity=opacity)


def _drawing(examples: Sequence[Example], shares: dict[str, float], guard: bool) -> Draw:
    donors, volumes = lesions.donors_of([e for e in examples if e.lung.min() >= 0]), impostors.volumes_of(examples)
    pool = Pool([example.shrunk(208) for example in examples], shares)
    windowed = [e for e in pool.examples if e.sample.source not in ("ucsd", "medseg-slices") and e.lung_share > 0.03]

    def draw(rng: Rng) -> tuple[Array, dict[str, Array]]:
        example, choice = pool.draw(rng), rng.random() if guard else 1
        if choice < 0.11:
            example, kind = _impostor(example, impostors.other_plane(volumes, rng), UNKNOWN), "not-axial"
        elif choice < 0.19:
            source = windowed[rng.integers(len(windowed))]
            example, kind = replace(source, grey=impostors.other_window(source.grey, rng)), "wrong-window"
        elif choice < 0.33:
            grey = impostors.synthetic(rng) if choice < 0.31 else impostors.scrambled(example.grey, rng)
            example, kind = _impostor(example, grey, 0 if choice < 0.31 else UNKNOWN), "not-chest-ct"
        else:
            kind = _kind_of(example) if guard else ""
            example = _sickened(example, donors, rng)
            example = replace(example, grey=scanners.rewindow(example.grey, rng))
        example = _framed(example, rng)
        outlines = np.dstack([soft_mask(mask, SIZE // 2, SIZE // 2) for mask in (example.lung, example.opacity)])
        targets = {"outlines": outlines, "kind": np.array(PICTURE_KINDS.index(kind) if kind else UNKNOWN)}
        return prepare(example.grey, Box.whole(example.grey), SIZE), targets

    return draw


def _impostor(like: Example, grey: Grey, mask: int) -> Example:
    masks = np.full(grey.shape, mask, np.int8)
    return replace(like, grey=grey, lung=masks, opacity=masks)


def _kind_of(example: Example) -> str:
    """Empty where the slice is a borderline case, which teaches the guard nothing."""
    if example.lung_share < 0.015:
        return "no-lung" if example.lung_share < 0.002 and example.sample.source in VOLUME_SOURCES else ""
    solid_black = np.mean(example.grey[example.lung > 0] < 6) > 0.45
    return "" if solid_black else "chest"


def _sickened(example: Example, donors: Sequence[Array], rng: Rng) -> Example:
    """Lung stays lung however dense it is."""
    if example.lung.min() < 0 or example.lung_share < 0.02:
        return example
    choice = rng.random()
    if choice < 0.15:
        return lesions.transplant(example, donors, rng)
    if choice < 0.3:
        return lesions.ground_glass(example, rng)
    if choice < 0.36:
        return lesions.tumour(example, rng)
    return lesions.shallow_breath(example, rng) if choice < 0.55 else example


def _framed(example: Example, rng: Rng) -> Example:
    """The whole field, a crop to the lungs, or a small picture on a viewer's background."""
    whole, choice = Box.whole(example.grey), rng.random()
    if choice < 0.35 and example.lung.min() >= 0 and example.lung_share > 0.02:
        box = scanners.jitter(example.box, rng, -0.07, 0.2)
    else:
        box = scanners.jitter(whole, rng, -0.12, 0.06) if choice < 0.85 else scanners.jitter(whole, rng, 0, 0.45)
    example = scanners.reframe(example, box, rng, fill=[None, 0, 0, 255][rng.integers(4)])
    grey = scanners.rescan(example.grey, rng)
    example = replace(example, grey=scanners.annotate(grey, rng) if rng.random() < 0.2 else grey)
    return example.cut(frame_of(example.grey))
