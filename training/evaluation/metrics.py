"""The papers' metrics, with 95% intervals bootstrapped by patient.

Each metric takes one row of image weights for each resample, so a bootstrap is a few matrix products.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundglass.arrays import Array
from groundglass.models.consensus import heaviest, reaching
from groundglass.statistics import auc

RESAMPLES = 1000
BINS = 10
NO_VERDICT = -1
THRESHOLDS = [step / 10 for step in range(1, 10)]
Estimate = dict[str, float]
"""value, low and high."""


@dataclass(frozen=True)
class Scored:
    """The held-out images of one split."""

    labels: Array
    patients: Array
    probabilities: Array
    positive: int
    decided: Array | None = None
    """The verdicts, where they are not the most probable class. NO_VERDICT counts as wrong."""

    @property
    def calls(self) -> Array:
        return heaviest(self.probabilities, self.positive) if self.decided is None else self.decided


def share(weights: Array, hits: Array, among: Array | bool = True) -> Array:
    """NaN where there is nothing to take a share of."""
    among = np.broadcast_to(among, hits.shape).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        return weights @ (hits * among) / (weights @ among)


def calibration_error(weights: Array, truth: Array, scores: Array) -> Array:
    """Expected calibration error of the positive class's probability, over ten equal bins."""
    gaps = np.eye(BINS)[_bin(scores)] * (scores - truth)[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.abs(weights @ gaps).sum(axis=1) / weights.sum(axis=1)


def measures(scored: Scored, weights: Array) -> dict[str, Array]:
    labels, calls, scores = scored.labels, scored.calls, scored.probabilities[:, scored.positive]
    truth, called = labels == scored.positive, calls == scored.positive
    precision, own = share(weights, truth, called), scored.probabilities[np.arange(len(labels)), labels]
    with np.errstate(invalid="ignore", divide="ignore"):
        f1 = 2 * (weights @ (truth & called)) / (weights @ truth + weights @ called)
    return {
        "accuracy": share(weights, calls == labels),
        "precision": precision,
        "sensitivity": share(weights, called, truth),
        "specificity": share(weights, ~called & (calls >= 0), ~truth),
        "f1": f1,
        "false_discovery_rate": 1 - precision,
        "auc": auc(weights, truth, scores),
        "log_loss": share(weights, -np.log(np.clip(own, 1e-7, 1))),
        "calibration_error": calibration_error(weights, truth, scores),
    }


def bootstrap(patients: Array, measure: Callable[[Array], dict[str, Array]]) -> dict[str, Estimate | None]:
    """`measure` takes resamples × images weights. A figure that is undefined on the data is None."""
    batches = [measure(weights) for weights in _resamples(patients)]
    estimates: dict[str, Estimate | None] = {}
    for name in batches[0]:
        values = np.concatenate([batch[name] for batch in batches])
        estimates[name] = None
        if np.isfinite(values[0]):
            low, high = np.nanquantile(values, [0.025, 0.975])
            estimates[name] = {
                "value": round(float(values[0]), 4),
                "low": round(float(low), 4),
                "high": round(float(high), 4),
            }
    return estimates


def summarise(splits: Sequence[Scored], classes: Sequence[str]) -> dict[str, Any]:
    """Metrics are means over the splits; counts and curves pool them."""
    ends = np.cumsum([len(split.labels) for split in splits])[:-1]

    def mean_measures(weights: Array) -> dict[str, Array]:
        each = [measures(split, part) for split, part in zip(splits, np.split(weights, ends, axis=1), strict=True)]
        stacks = {name: np.ma.masked_invalid([own[name] for own in each]) for name in each[0]}
        return {name: stack.mean(axis=0).filled(np.nan) for name, stack in stacks.items()}

    labels, patients, probabilities, calls = (
        np.concatenate([getattr(split, part) for split in splits])
        for part in ("labels", "patients", "probabilities", "calls")
    )
    positive, ones, indices = splits[0].positive, np.ones((1, len(labels))), range(len(classes))
    return {
        "splits": len(splits),
        "images": round(len(labels) / len(splits)),
        "patients": len(np.unique(patients)),
        "metrics": bootstrap(patients, mean_measures),
        "accuracy_by_split": [round(float(np.mean(split.calls == split.labels)), 4) for split in splits],
        "auc_by_class": {classes[i]: _plain(auc(ones, labels == i, probabilities[:, i])[0]) for i in indices},
        "confusion": [[int(np.sum((labels == true) & (calls == call))) for call in indices] for true in indices],
        **curve_points(labels == positive, probabilities[:, positive]),
        "sweep": {classes[i]: [_at(labels, probabilities, i, t, positive) for t in THRESHOLDS] for i in indices},
    }


def curve_points(truth: Array, scores: Array) -> dict[str, list[list[float]]]:
    return {"roc": _roc(truth, scores), "calibration": _calibration(truth, scores)}


def _resamples(patients: Array) -> Iterator[Array]:
    """The data as they are, then resamples, few enough at a time to stay small."""
    ids, patient_of = np.unique(patients, return_inverse=True)
    rng = np.random.default_rng(0)
    yield np.ones((1, len(patients)))
    at_once = max(1, 2_000_000 // len(patients))
    for start in range(0, RESAMPLES, at_once):
        draws = rng.multinomial(len(ids), np.full(len(ids), 1 / len(ids)), min(at_once, RESAMPLES - start))
        yield draws[:, patient_of].astype(float)


def _at(labels: Array, probabilities: Array, chosen: int, threshold: float, positive: int) -> dict[str, Any]:
    called, truth = reaching(probabilities, chosen, threshold, positive) == chosen, labels == chosen
    ones = np.ones(len(labels))
    return {
        "threshold": threshold,
        "sensitivity": _plain(share(ones, called, truth)),
        "specificity": _plain(share(ones, ~called, ~truth)),
        "false_positives": int(np.sum(called & ~truth)),
        "false_negatives": int(np.sum(~called & truth)),
    }


def _roc(truth: Array, scores: Array) -> list[list[float]]:
    if truth.all() or not truth.any():
        return []
    cuts = [np.inf, *np.unique(np.quantile(scores, np.linspace(0, 1, 60), method="lower"))[::-1]]
    return [[round(float(np.mean(scores[side] >= cut)), 4) for side in (~truth, truth)] for cut in cuts]


def _calibration(truth: Array, scores: Array) -> list[list[float]]:
    bins = _bin(scores)
    return [[round(float(values[bins == b].mean()), 4) for values in (scores, truth)] for b in np.unique(bins)]


def _bin(scores: Array) -> Array:
    return np.minimum((scores * BINS).astype(int), BINS - 1)


def _plain(value: Any) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None
