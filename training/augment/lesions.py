"""Paint the opacities of COVID-19 into real lungs.

In the public sets the source predicts the label. With opacities painted into the sources that have none, only the
opacities do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import resize
from groundglass.reading.masks import OPACITY
from training.augment.acquisition import blur, field, to_grey
from training.augment.painting import depth_of, distance_from, filled, ground_glass, log_uniform, place_in, tissue_of
from training.data.examples import Example, Rng

LEAST_SHARE = 0.004
"""Of a slice's lung. Less is too little to judge the slice by."""
FAINTEST = 0.07
"""Of the way from aerated lung to soft tissue: about 60 HU."""
LUNG_HEIGHT = 0.8
"""In widths of the lungs' box."""


@dataclass(frozen=True)
class Focus:
    """A ball of ground glass, in pixels."""

    height: float
    row: int
    column: int
    radius: float


def donors_of(examples: Sequence[Example]) -> list[Array]:
    """Real opacities over their lung box, as density from 0 (aerated lung) to 1 (soft tissue)."""
    donors = []
    for example in examples:
        aerated = (example.lung > 0) & (example.opacity == 0)
        if max(example.grey.shape) > 128 and min(np.sum(example.typical > 0), aerated.sum()) > 200:
            air, cut = np.median(example.grey[aerated]), example.cut(example.box)
            density = np.clip((cut.grey - air) / max(tissue_of(cut) - air, 50), 0, 1)
            donors.append((density * blur((cut.typical > 0).astype(np.float32), 2)).astype(np.float32))
    return donors


def any_opacity(example: Example, donors: Sequence[Array], rng: Rng) -> Example:
    choice = rng.random()
    if choice < 0.38 and donors:
        return transplant(example, donors, rng)
    if choice < 0.64:
        return patches(example, rng)
    if choice < 0.74:
        return bands(example, rng)
    return foci([example], int(rng.integers(1, 6)), rng)[0]


def transplant(example: Example, donors: Sequence[Array], rng: Rng) -> Example:
    """Another patient's opacities, in the same part of these lungs: all of them or some, as they were or fainter."""
    box, density = example.box, np.zeros(example.grey.shape, np.float32)
    donor = donors[int(rng.integers(len(donors)))][:, :: rng.choice([1, -1])]
    box.cut(density)[:] = resize(np.ascontiguousarray(donor), box.width, box.height)
    if rng.random() < 0.4:
        density *= np.clip(3 * field(rng, density.shape, 4) + 0.5, 0, 1)
    return _diseased(example, density * rng.uniform(0.3, 1.1), blur(density, 1.5) > 0.12)


def patches(example: Example, rng: Rng) -> Example:
    """Ragged patches, mostly under the pleura and at the back."""
    shape = example.grey.shape
    height = field(rng, shape, int(rng.integers(5, 13))) + 0.35 * field(rng, shape, 24) + 0.15 * field(rng, shape, 60)
    height += np.linspace(0, rng.uniform(0, 1.2), shape[0], dtype=np.float32)[:, None]
    height -= rng.uniform(3, 22) * depth_of(example)
    share = log_uniform(rng, 0.03, 0.5) if rng.random() < 0.75 else rng.uniform(0.5, 0.9)
    edge = np.quantile(height[example.lung > 0][::7], 1 - share)
    # Faint haze over most of a lung is a shallow breath.
    return _ground_glass(
        example, np.clip((height - edge) / rng.uniform(0.15, 0.8) + 0.4, 0, 1), rng, max(FAINTEST, share / 3)
    )


def bands(example: Example, rng: Rng) -> Example:
    """As the pneumonia organises: arcs and a coarse mesh under the pleura, in faint ground glass."""
    shape, depth = example.grey.shape, depth_of(example)
    columns = np.abs(np.arange(shape[1]) - (example.box.left + example.box.right) / 2) / example.box.width
    outer = 3 * columns + np.linspace(-1.5, 1, shape[0])[:, None] + 0.6 * field(rng, shape, 6) - rng.uniform(0.3, 1)
    reach = rng.uniform(0.04, 0.1)
    extent = (np.clip(3 * outer, 0, 1) * np.clip(3 * (1 - depth / reach), 0, 1)).astype(np.float32)
    arc = np.exp(-np.square((depth - reach * (0.45 + 0.15 * field(rng, shape, 12))) / rng.uniform(0.003, 0.008)))
    mesh = blur((np.abs(field(rng, shape, int(rng.integers(16, 36)))) < 0.15).astype(np.float32), 0.8)
    lines = np.maximum(arc * np.clip(0.7 + 0.4 * field(rng, shape, 20), 0, 1), rng.uniform(0.2, 0.9) * mesh)
    return _diseased(example, extent * (rng.uniform(0.05, 0.2) + rng.uniform(0.2, 0.6) * lines), extent > 0.4)


def foci(stack: Sequence[Example], count: int, rng: Rng, faintest: float = FAINTEST) -> list[Example]:
    """Rounded foci near the pleura, which run on from slab to slab. `stack` is one slab, or a volume's in order."""
    areas = np.array([example.lung_share for example in stack])
    width = stack[int(areas.argmax())].box.width
    spacing, placed = LUNG_HEIGHT * width / np.count_nonzero(areas), []
    for index in rng.choice(len(stack), count, p=areas / areas.sum()):
        lung = stack[index].lung > 0
        chances = lung * np.exp(-30 * depth_of(stack[index])) * np.linspace(0.5, 1.5, len(lung))[:, None]
        placed.append(Focus(index * spacing, *place_in(chances, rng), width * log_uniform(rng, 0.03, 0.13)))
    # One seed for all slabs, so that the ragged edges and the texture line up.
    seed = int(rng.integers(2**32))
    return [_with_foci(example, index * spacing, placed, faintest, seed) for index, example in enumerate(stack)]


def faded(example: Example, rng: Rng) -> Example:
    """The same opacities earlier or later in the illness. Published cases are chosen for being plain to see."""
    aerated = (example.lung > 0) & (example.opacity == 0)
    if aerated.sum() < 100:
        return example
    inside = cv2.erode((example.lung > 0).astype(np.float32), np.ones((2, 2), np.uint8))
    region = inside * blur((example.opacity != 0).astype(np.float32), example.box.width / 120)
    excess = np.maximum(example.grey - np.median(example.grey[aerated]), 0)
    # Vessels are as dense as ever, so only what is broader than they are fades.
    width = max(3, example.box.width // 45 | 1)
    broad = blur(cv2.morphologyEx(excess.astype(np.float32), cv2.MORPH_OPEN, np.ones((width, width), np.uint8)), 1)
    return replace(example, grey=to_grey(example.grey - rng.uniform(0.15, 0.72) * region * np.minimum(broad, excess)))


def _with_foci(example: Example, height: float, placed: Sequence[Focus], faintest: float, seed: int) -> Example:
    near = [focus for focus in placed if abs(focus.height - height) < focus.radius]
    if not (near and example.lung_share):
        return example
    rng, shape = np.random.default_rng(seed), example.grey.shape
    ragged = 0.2 * field(rng, shape, 14) + 0.1 * field(rng, shape, 40) + 0.05 * field(rng, shape, 80)
    reach = [np.hypot(distance_from(example, f.row, f.column), f.height - height) / f.radius for f in near]
    extent = np.clip((1 + ragged - np.min(reach, axis=0)) / rng.uniform(0.2, 0.7), 0, 1)
    return _ground_glass(example, extent, rng, faintest)


def _ground_glass(example: Example, extent: Array, rng: Rng, faintest: float) -> Example:
    return _diseased(example, ground_glass(extent, faintest, rng), extent > 0.4)


def _diseased(example: Example, density: Array, extent: Array) -> Example:
    extent = extent & (example.lung > 0)
    # The fainter it is, the more of it there must be to judge by.
    covid = True if np.minimum(density[extent] / 0.35, 1).sum() >= LEAST_SHARE * np.sum(example.lung > 0) else None
    return replace(filled(example, density).marked(extent, slice(OPACITY, None), 1), covid=covid)
