"""Paint disease, and its harmless look-alikes, into real lungs.

In the public sets the source predicts the label. With opacities painted into the healthy sources,
only the opacities do.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import resize
from training.default.examples import Example
from training.default.fitting import UNKNOWN
from training.default.scanners import Rng, blur, field, to_grey


def donors_of(examples: Sequence[Example], model_labelled: bool = False) -> list[Array]:
    """Real outlined opacities over their lung box, as density from 0 (aerated lung) to 1 (soft tissue)."""
    donors = []
    for example in examples:
        aerated = (example.lung > 0) & (example.opacity == 0)
        sharp = max(example.grey.shape) > 128
        outlined = example.sample.opacity_mask or (model_labelled and example.covid)
        if outlined and sharp and min(np.sum(example.opacity > 0), aerated.sum()) > 300:
            air, cut = np.median(example.grey[aerated]), example.cut(example.box)
            density = np.clip((cut.grey - air) / max(_tissue(cut) - air, 50), 0, 1)
            donors.append((density * blur((cut.opacity > 0).astype(np.float32), 1.5)).astype(np.float32))
    return donors


def transplant(example: Example, donors: Sequence[Array], rng: Rng, faint: bool = False) -> Example:
    """Another patient's opacities, in the same part of these lungs."""
    box, density = example.box, np.zeros(example.grey.shape, np.float32)
    donor = donors[int(rng.integers(len(donors)))][:, :: rng.choice([1, -1])]
    box.cut(density)[:] = resize(np.ascontiguousarray(donor), box.width, box.height)
    if faint and rng.random() < 0.4:
        density *= np.clip(3 * field(rng, density.shape, 4) + 0.5, 0, 1)
    strength = rng.uniform(0.3, 0.8) if faint else rng.uniform(0.7, 1.1)
    return _diseased(example, density * strength, blur(density, 1.5) > (0.14 if faint else 0.1), faint)


def ground_glass(example: Example, rng: Rng, faint: bool = False) -> Example:
    """Ragged patches, mostly under the pleura, from faint ground glass to consolidation."""
    shape, side = example.grey.shape, example.box.width
    depth = cv2.distanceTransform((example.lung > 0).astype(np.uint8), cv2.DIST_L2, 3) / side
    patches = field(rng, shape, int(rng.integers(5, 13))) + 0.35 * field(rng, shape, 24) + 0.15 * field(rng, shape, 60)
    patches += np.linspace(0, rng.uniform(0, 1.2), shape[0], dtype=np.float32)[:, None] - rng.uniform(3, 22) * depth
    share = np.exp(rng.uniform(np.log(0.012 if faint else 0.03), np.log(0.6)))
    edge = np.quantile(patches[example.lung > 0][::7], 1 - share)
    extent = np.clip((patches - edge) / rng.uniform(0.15, 0.7) + 0.4, 0, 1)
    texture = 1 + 0.25 * field(rng, shape, 16) + rng.uniform(0.05, 0.25) * field(rng, shape, int(rng.integers(50, 120)))
    strength = rng.uniform(0.2, 0.55) if rng.random() < 0.75 else rng.uniform(0.55, 1)
    return _diseased(example, extent * texture * (rng.uniform(0.11, 0.3) if faint else strength), extent > 0.4, faint)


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
    return replace(example, grey=to_grey(example.grey - rng.uniform(0.2, 0.7) * region * np.minimum(broad, excess)))


def tumour(example: Example, rng: Rng) -> Example:
    """A solid, lobulated mass: dense, painted like the opacities, and not COVID-19."""
    rows, columns = np.nonzero(example.lung > 0)
    at, (height, width) = rng.integers(len(rows)), example.grey.shape
    distance = np.hypot(np.arange(height)[:, None] - rows[at], np.arange(width) - columns[at]).astype(np.float32)
    radius = example.box.width * rng.uniform(0.012, 0.09) * (1 + 0.15 * field(rng, (height, width), 20))
    mass = blur((distance < radius).astype(np.float32), 0.8)
    opacity = np.where(mass > 0.1, np.int8(UNKNOWN), example.opacity)
    return replace(_thickened(example, mass * rng.uniform(0.85, 1)), opacity=opacity)


def shallow_breath(example: Example, rng: Rng) -> Example:
    """The even haze of expiration and the gradient of gravity, which healthy lungs show too."""
    box = example.box
    height = np.clip((np.arange(len(example.grey), dtype=np.float32) - box.top) / (0.93 * box.height), 0, 1)
    haze = rng.uniform(0, 0.12) + rng.uniform(0, 0.17) * height[:, None] ** rng.uniform(1.5, 7)
    return _thickened(example, haze)


def _diseased(example: Example, density: Array, extent: Array, faint: bool) -> Example:
    extent = extent & (example.lung > 0)
    if extent.sum() < (0.008 if faint else 0.015) * np.sum(example.lung > 0):
        return example
    return replace(_thickened(example, density), opacity=np.where(extent, np.int8(1), example.opacity), covid=True)


def _thickened(example: Example, density: Array) -> Example:
    """Replace a share of the lung's air with tissue."""
    # Reaching a little into the chest wall leaves no dark seam along the pleura to learn.
    lung = blur(cv2.dilate((example.lung > 0).astype(np.float32), np.ones((5, 5), np.uint8)), 1)
    air = np.maximum(_tissue(example) - example.grey.astype(np.float32), 0)
    return replace(example, grey=to_grey(example.grey + np.clip(density, 0, 1) * lung * air))


def _tissue(example: Example) -> float:
    return float(np.percentile(example.box.cut(example.grey)[::4, ::4], 80))
