"""Train the default model's network: one trunk, its outlines and three members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import keras
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, prepare
from training.default import lesions, scanners
from training.default.examples import SHARES, Example, Pool, has_clear_lungs, soft_mask
from training.default.fitting import UNKNOWN, Draw, fit
from training.default.networks import reader_network
from training.default.scanners import Rng
from training.hub import Tensors

SIZE = 224


@dataclass(frozen=True)
class Recipe:
    """Which ideas a run uses, beyond one crop for all sources and the public masks."""

    scanners: bool = False
    painted: bool = False
    model_labelled: bool = False
    outside_masked: bool = False
    faint: bool = False
    thick: bool = False


def train_reader(
    examples: Sequence[Example], recipe: Recipe, imagenet: Tensors, size: int, steps: int, seed: int, folder: Path
) -> keras.Model:
    return fit(lambda: reader_network(size, imagenet), drawing(examples, recipe, size), steps, seed, folder)


def drawing(examples: Sequence[Example], recipe: Recipe, size: int, shares: dict[str, float] = SHARES) -> Draw:
    with_lung = [example for example in examples if example.lung_share > 0.008]
    donors = lesions.donors_of(with_lung, model_labelled=recipe.faint)
    if recipe.thick:
        with_lung += list(scanners.thick_slices(with_lung))[::2]
    pool = Pool([_near_lungs(example, size) for example in with_lung], shares)

    def draw(rng: Rng) -> tuple[Array, dict[str, Array]]:
        example = pool.draw(rng)
        paintable = example.lung_share > 0.1 and example.covid is False and not example.opacity.any()
        if not (recipe.model_labelled or example.sample.opacity_mask or has_clear_lungs(example.sample)):
            example = replace(example, opacity=np.full_like(example.opacity, UNKNOWN))
        if recipe.faint and example.covid and example.opacity.max() > 0 and rng.random() < 0.4:
            example = lesions.faded(example, rng)
        if recipe.painted:
            example = _painted(example, donors, rng, recipe.faint) if paintable else example
            example = (
                lesions.shallow_breath(example, rng) if rng.random() < (0.2 if recipe.faint else 0.35) else example
            )
        box = scanners.jitter(example.box, rng, -0.07, 0.06)
        if recipe.outside_masked and rng.random() < 0.4:
            example = _outside_masked(example, rng)
        example = scanners.reframe(example, box, rng)
        grey = scanners.rewindow(example.grey, rng)
        if recipe.scanners:
            grey = scanners.rescan(grey, rng)
            grey = scanners.annotate(grey, rng) if rng.random() < 0.1 else grey
        outlines = np.dstack([soft_mask(mask, size // 2, size // 2) for mask in (example.lung, example.opacity)])
        label = UNKNOWN if example.covid is None else int(example.covid)
        return prepare(grey, Box.whole(grey), size), {"outlines": outlines, "members": np.array(label)}

    return draw


def _near_lungs(example: Example, size: int) -> Example:
    """Augmenting only what a crop can reach halves the cost of a draw."""
    box, (height, width) = example.box, example.grey.shape
    x, y = box.width // 8, box.height // 8
    near = Box(max(box.left - x, 0), max(box.top - y, 0), min(box.right + x, width), min(box.bottom + y, height))
    return example.cut(near).shrunk(round(1.4 * size))


def _painted(example: Example, donors: Sequence[Array], rng: Rng, faint: bool) -> Example:
    choice, faint = rng.random(), faint and rng.random() < 0.65
    if choice < 0.12:
        return lesions.transplant(example, donors, rng, faint)
    if choice < 0.26:
        return lesions.ground_glass(example, rng, faint)
    return lesions.tumour(example, rng) if choice < 0.34 else example


def _outside_masked(example: Example, rng: Rng) -> Example:
    """Flatten all but the lungs and a rim of chest wall, where a source's marks lie."""
    reach = int(example.box.width * rng.uniform(0.04, 0.1)) | 1
    kept = cv2.dilate((example.lung > 0).astype(np.float32), np.ones((reach, reach), np.uint8))
    kept = scanners.blur(kept, 2)
    return replace(example, grey=scanners.to_grey(kept * example.grey + (1 - kept) * rng.uniform(180, 255)))
