"""What the default model's network is shown: lung crops, real and painted, two views of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, prepare
from training.augment import acquisition, lesions, look_alikes
from training.data.examples import UNKNOWN, Example, Rng, Sampler, soft_masks
from training.engine.batches import Draw
from training.recipes.default.sources import NEGATIVE_STUDIES, POSITIVE_STUDIES

SIZE = 192
MASKED_SHARES = {
    NEGATIVE_STUDIES: 0.36,
    "medseg-volumes": 0.16,
    "medseg-slices": 0.16,
    "coronacases": 0.12,
    "iq-oth-nccd": 0.13,
    "tcga-luad": 0.05,
    "tcia-volumes": 0.02,
}
"""How often each source is drawn at first, when only these have opacity masks."""
SHARES = {
    NEGATIVE_STUDIES: 0.3,
    POSITIVE_STUDIES: 0.04,
    "medseg-volumes": 0.08,
    "medseg-slices": 0.09,
    "coronacases": 0.08,
    "sars-cov-2": 0.14,
    "ucsd": 0.11,
    "iq-oth-nccd": 0.1,
    "tcga-luad": 0.04,
    "tcia-volumes": 0.02,
}


def classifier_sampler(examples: Sequence[Example], shares: Mapping[str, float], size: int, paint: bool = True) -> Draw:
    near = [_near_lungs(example, size) for example in _around_lungs(examples) if example.sample.source in shares]
    donors, sampler = lesions.donors_of(near), Sampler(near, shares)

    def draw(rng: Rng) -> list[tuple[Array, dict[str, Array]]]:
        example, mirrored = sampler.draw(rng), rng.random() < 0.5
        example = _painted(example, donors, rng) if paint else example
        return [_view(example, side, size, rng) for side in (mirrored, not mirrored)]

    return draw


def _around_lungs(examples: Sequence[Example]) -> list[Example]:
    """Those with lung, and less often those just beyond it, where the finder may take bowel or trachea for lung."""
    shares, chosen = np.array([example.lung_share for example in examples]), []
    for i, example in enumerate(examples):
        neighbours = [j for j in range(max(i - 8, 0), min(i + 9, len(examples))) if examples[j].scan == example.scan]
        if shares[i] > 0.003:
            speck = example.covid and np.mean(example.typical != 0) < lesions.LEAST_SHARE * shares[i]
            chosen.append(replace(example, covid=None) if speck else example)
        elif shares[neighbours].max() > 0.003:
            chosen.append(replace(example, weight=0.5 * example.weight, covid=None if example.covid else False))
    return chosen


def _near_lungs(example: Example, size: int) -> Example:
    """Augmenting only what a crop can reach halves the cost of a draw."""
    box, (height, width) = example.box, example.grey.shape
    if not example.lung_share:
        box = Box(width // 4, height // 4, 3 * width // 4, 3 * height // 4)
    x, y = box.width // 8, box.height // 8
    near = Box(max(box.left - x, 0), max(box.top - y, 0), min(box.right + x, width), min(box.bottom + y, height))
    return example.cut(near).shrunk(round(1.45 * size))


def _painted(example: Example, donors: Sequence[Array], rng: Rng) -> Example:
    if example.lung_share < 0.05:
        return example
    choice = rng.random()
    if example.covid and example.typical.max() > 0:
        example = lesions.faded(example, rng) if choice < 0.35 else example
    elif example.covid is False and not example.typical.any():
        if choice < 0.36:
            example = lesions.any_opacity(example, donors, rng)
        elif choice < 0.55:
            example = look_alikes.other_disease(example, rng)
    return look_alikes.shallow_breath(example, rng) if rng.random() < 0.22 else example


def _view(example: Example, mirrored: bool, size: int, rng: Rng) -> tuple[Array, dict[str, Array]]:
    # The app never magnifies a sliver of lung to fill its crop.
    box, inset = (example.box, 0) if example.lung_share > 0.15 else (Box.whole(example.grey), 0.1)
    example = acquisition.reframe(example, acquisition.jitter(box, rng, -0.06 - inset, 0.06 - inset), rng)
    # The lung finder turns pictures upright, but not always.
    example = acquisition.turned(example, mirrored, int(rng.integers(4)) if rng.random() < 0.05 else 0)
    grey = acquisition.rescan(acquisition.rewindow(example.grey, rng), rng)
    grey = acquisition.annotate(grey, rng) if rng.random() < 0.07 else grey
    label = np.array(UNKNOWN if example.covid is None else int(example.covid))
    targets = {"outlines": soft_masks(example.masks, size // 2, size // 2), "members": label}
    return prepare(grey, Box.whole(grey), size), targets
