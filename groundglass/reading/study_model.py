"""From the slabs' scores to a study's probabilities.

The slabs are ranked from most positive and laid end to end, each as long as the lung it stands for. One band of
that length stands for the study. A linear model on a few features then sets the positive class's log-odds. It is
blended in as slabs are added, so that a lone slice keeps its own probability and a second one brings no jump.
"""

from dataclasses import dataclass

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.models import consensus
from groundglass.models.manifest import Manifest
from groundglass.reading import extent
from groundglass.reading.features import Features
from groundglass.reading.scoring import Scan, Score

FULL_WEIGHT_FRACTION = 0.4
"""A slab counts in full once it has this much of the widest slab's lung."""


@dataclass(frozen=True)
class Counted:
    """The slabs of a scan that count: scored, and informative."""

    places: list[int]
    weights: Array
    features: Features


def counted_in(scan: Scan, manifest: Manifest) -> Counted:
    """Raises a refusal if none does."""
    scores = {i: slab.score for i, slab in enumerate(scan.slabs) if slab.score and informative(slab.score, manifest)}
    if not scores:
        raise Refusal(Reason.NON_INFORMATIVE)
    places, thicknesses = list(scores), extent.slab_thicknesses(scan)
    weights = slab_weights(thicknesses, np.array([slab.lung_share for slab in scan.slabs]))[places]
    positive = np.array([score.probabilities[manifest.positive_index] for score in scores.values()])
    parts = contributions(positive, weights, manifest.study_band)
    return Counted(
        places, weights, Features(list(scores.values()), parts, thicknesses[places], manifest.positive_index)
    )


def informative(score: Score, manifest: Manifest) -> bool:
    winner = consensus.heaviest(score.probabilities, manifest.positive_index)
    return manifest.classes[int(winner)] != manifest.non_informative


def slab_weights(thicknesses: Array, lung_shares: Array) -> Array:
    """Slivers at the apex and the base count less. A dense slab between two open ones counts as they do."""
    hull = np.minimum(np.maximum.accumulate(lung_shares), np.maximum.accumulate(lung_shares[::-1])[::-1])
    return np.asarray(thicknesses * np.clip(hull / (FULL_WEIGHT_FRACTION * hull.max()), 0.05, 1))


def contributions(positive: Array, weights: Array, band: tuple[float, float]) -> Array:
    """Each slab's part in the band; they sum to 1."""
    order = np.argsort(-positive, kind="stable")
    edges = np.clip(np.append(0, np.cumsum(weights[order])) / weights.sum(), *band)
    parts = np.zeros(len(positive))
    parts[order] = np.diff(edges) / (band[1] - band[0])
    return parts


def blend(slabs: int, full: int) -> float:
    """How far the study model applies: 0 for one slab, rising smoothly to 1."""
    progress = min(1, (slabs - 1) / (full - 1))
    return progress**3 * (10 - 15 * progress + 6 * progress**2)


def joined(manifest: Manifest, features: Features) -> tuple[Array, Array]:
    """The study's probabilities and its members', which are moved as far as the study's are."""
    shift = blend(len(features.scores), manifest.study_slabs)
    if shift:
        weighed = sum(weight * features[name] for name, weight in manifest.study_weights.items())
        shift *= manifest.study_offset + weighed - features["band"]
    rows = features.probabilities, np.array([score.members for score in features.scores])
    study, members = (offset(np.tensordot(features.parts, own, 1), manifest.positive_index, shift) for own in rows)
    return study, members


def offset(probabilities: Array, positive: int, log_odds: float) -> Array:
    """Along the last axis. The other classes keep their proportions."""
    scaled = probabilities * np.where(np.arange(probabilities.shape[-1]) == positive, np.exp(log_odds), 1)
    return np.asarray(scaled / scaled.sum(axis=-1, keepdims=True))
