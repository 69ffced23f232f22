"""The figures that both the Accuracy page and training report."""

from dataclasses import dataclass

import numpy as np

from groundglass.arrays import Array


@dataclass(frozen=True)
class Share:
    hits: int
    of: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        from scipy.stats import binomtest

        return tuple(binomtest(self.hits, self.of).proportion_ci(method="wilson"))


def auc(weights: Array, truth: Array, scores: Array) -> Array:
    """The area under the ROC curve, for each row of case weights. NaN where a class has none."""
    order = np.argsort(scores, kind="stable")
    ties = np.unique(scores[order], return_index=True)[1]
    positive, negative = (np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (truth, ~truth))
    with np.errstate(invalid="ignore", divide="ignore"):
        return (positive * (negative.cumsum(axis=1) - negative / 2)).sum(axis=1) / (positive.sum(1) * negative.sum(1))
