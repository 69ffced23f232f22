"""From slice probabilities to a study's.

The slices are ranked from most positive and laid end to end, each as long as the lung it stands
for. The study's probabilities are the mean over one band of that length. Lengths are shares of the
whole, so neither the number of slices nor their spacing matters.
"""

import numpy as np

from groundglass.arrays import Array
from groundglass.models.manifest import Manifest

KEY_SLICES = 4
FULL_SAY = 0.4
"""A slice counts in full once it has this much of the widest slice's lung."""


def slice_weights(thicknesses: Array, lung_shares: Array) -> Array:
    """Slivers at the apex and the base count less. A dense slice between two open ones counts as they do."""
    hull = np.minimum(np.maximum.accumulate(lung_shares), np.maximum.accumulate(lung_shares[::-1])[::-1])
    return np.asarray(thicknesses * np.clip(hull / (FULL_SAY * hull.max()), 0.05, 1))


def contributions(positive: Array, weights: Array, band: tuple[float, float]) -> Array:
    """Each slice's part in the study's probabilities; they sum to 1."""
    order = np.argsort(-positive, kind="stable")
    edges = np.clip(np.append(0, np.cumsum(weights[order])) / weights.sum(), *band)
    parts = np.zeros(len(positive))
    parts[order] = np.diff(edges) / (band[1] - band[0])
    return parts


def offset(probabilities: Array, positive: int, log_odds: float) -> Array:
    """Along the last axis. The other classes keep their proportions."""
    scaled = probabilities * np.where(np.arange(probabilities.shape[-1]) == positive, np.exp(log_odds), 1)
    return np.asarray(scaled / scaled.sum(axis=-1, keepdims=True))


def joined(manifest: Manifest, probabilities: Array, members: Array, weights: Array) -> tuple[Array, Array]:
    """The study's probabilities and its members', from one row a slice."""
    parts = contributions(probabilities[:, manifest.positive_index], weights, manifest.study_band)
    log_odds = manifest.study_offset if len(parts) > 1 else 0
    study, opinions = (
        offset(np.tensordot(parts, rows, 1), manifest.positive_index, log_odds) for rows in (probabilities, members)
    )
    return study, opinions


def key_places(scores: Array) -> list[int]:
    """The highest scores, best first, kept apart so that they do not all show one lesion."""
    places: list[int] = []
    for place in np.argsort(-scores, kind="stable").tolist():
        if len(places) < KEY_SLICES and all(abs(place - other) >= len(scores) / 12 for other in places):
            places.append(place)
    return places
