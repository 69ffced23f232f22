"""Choose thresholds on validation data."""

import numpy as np
from sklearn.metrics import roc_curve

from groundglass.arrays import Array
from groundglass.models.manifest import OperatingPoint

AIM = 0.95


def operating_points(
    truth: Array, scores: Array, weights: Array | None = None, balanced: float | None = None
) -> tuple[OperatingPoint, ...]:
    """Balanced, unless given, has the most sensitivity plus specificity. The others hold one of the two at 95%."""
    if truth.all() or not truth.any():
        return ()
    weights = np.ones(len(truth)) if weights is None else weights
    false_alarms, sensitivity, cuts = roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    # Each threshold lies midway to the next score down, so that rounding cannot move a case across it.
    false_alarms, sensitivity, cuts = false_alarms[1:], sensitivity[1:], (cuts[1:] + np.append(cuts[2:], 0)) / 2
    balanced = cuts[np.argmax(sensitivity - false_alarms)] if balanced is None else balanced
    thresholds = {
        "balanced": balanced,
        "few-false-negatives": min(balanced, cuts[np.searchsorted(sensitivity, AIM)]),
        "few-false-positives": max(balanced, cuts[max(0, np.sum(false_alarms <= 1 - AIM) - 1)]),
    }
    return tuple(
        OperatingPoint(
            name=name,
            threshold=round(float(threshold), 6),
            sensitivity=round(float(np.average(scores[truth] >= threshold, weights=weights[truth])), 3),
            specificity=round(float(np.average(scores[~truth] < threshold, weights=weights[~truth])), 3),
        )
        for name, threshold in thresholds.items()
    )
