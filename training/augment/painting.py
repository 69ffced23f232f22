"""What all painted findings share: filling a lung's air with tissue."""

from dataclasses import replace

import cv2
import numpy as np

from groundglass.arrays import Array
from training.augment.acquisition import blur, field, to_grey
from training.data.examples import Example, Rng, grown


def filled(example: Example, density: Array) -> Example:
    """Replace a share of the lung's air with tissue: 0 leaves it, and 1 makes it solid."""
    # Reaching a little into the chest wall leaves no dark seam along the pleura to learn.
    lung = blur(grown(example.lung > 0, 5).astype(np.float32), 1)
    air = np.maximum(tissue_of(example) - example.grey.astype(np.float32), 0)
    return replace(example, grey=to_grey(example.grey + np.clip(density, 0, 1) * lung * air))


def ground_glass(extent: Array, faintest: float, rng: Rng) -> Array:
    """A density over `extent`: from faint ground glass, through thickened septa, to consolidation in its midst."""
    shape = extent.shape
    texture = 1 + 0.25 * field(rng, shape, 16) + rng.uniform(0.05, 0.25) * field(rng, shape, int(rng.integers(50, 120)))
    density = extent * texture * log_uniform(rng, faintest, 0.6)
    if rng.random() < 0.3:
        density += extent * rng.uniform(0.1, 0.3) * blur((np.abs(field(rng, shape, 40)) < 0.2).astype(np.float32), 0.6)
    if rng.random() < 0.25:
        density += extent**3 * rng.uniform(0.3, 0.8) * np.clip(field(rng, shape, 20) + 0.3, 0, 1)
    return np.asarray(density)


def tissue_of(example: Example) -> float:
    """The grey level of soft tissue."""
    return float(np.percentile(example.box.cut(example.grey)[::4, ::4], 80))


def depth_of(example: Example) -> Array:
    """Each pixel's distance inside the pleura, in widths of the lungs' box."""
    return cv2.distanceTransform((example.lung > 0).astype(np.uint8), cv2.DIST_L2, 3) / example.box.width


def distance_from(example: Example, row: float, column: float) -> Array:
    """In pixels."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in example.grey.shape)
    return np.hypot(rows[:, None] - np.float32(row), columns - np.float32(column))


def place_in(chances: Array, rng: Rng) -> tuple[int, int]:
    """A row and a column, drawn in proportion to `chances`."""
    cumulative = np.cumsum(chances, dtype=np.float64)
    return divmod(int(np.searchsorted(cumulative, (1 - rng.random()) * cumulative[-1])), chances.shape[1])


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
