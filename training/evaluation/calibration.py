"""Turn the members' logits into calibrated probabilities, and choose a band of doubt."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import layers
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from groundglass.arrays import Array
from groundglass.models.manifest import OperatingPoint
from training.evaluation.operating_points import operating_points
from training.networks.graphs import Tensor

PREVALENCE = 0.5
WRONG_WHEN_SURE = 0.05
MOST_IN_DOUBT = 0.15
LEAST_DOUBT = 0.6
"""In log-odds: 0.35 to 0.65. Validation cases that all lie far from the threshold do not make a toss-up sure."""
FULL_SOURCE = 50
"""A source with fewer slices of a class than this weighs less."""


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of each member's logit and, in the last place, of their mean."""

    slopes: Array
    offsets: Array

    @classmethod
    def none(cls, members: int) -> "Calibration":
        return cls(np.ones(members + 1), np.zeros(members + 1))

    @classmethod
    def fitted(cls, logits: Array, covid: Array, weights: Array) -> "Calibration":
        """From slices × members."""
        columns = np.c_[logits, logits.mean(axis=1)].T
        fits = [LogisticRegression().fit(column[:, None], covid, weights) for column in columns]
        return cls(np.array([fit.coef_[0, 0] for fit in fits]), np.array([fit.intercept_[0] for fit in fits]))

    def probabilities(self, logits: Array) -> Array:
        return np.asarray(expit(self.slopes[-1] * logits.mean(axis=1) + self.offsets[-1]))

    def attach(self, network: keras.Model) -> keras.Model:
        """The served network, with its classes in the order covid, non-covid."""
        logits, count = network.output["members"], len(self.slopes) - 1
        mean = _dense(logits, np.full((count, 1), 1 / count), np.zeros(1), "logits")
        each = _dense(logits, np.kron(np.diag(self.slopes[:-1]), [1, 0]), np.kron(self.offsets[:-1], [1, 0]), "each")
        joined = _dense(mean, np.array([[self.slopes[-1], 0]]), np.array([self.offsets[-1], 0]), "joined")
        outputs = {
            "probabilities": layers.Softmax(name="probabilities")(joined),
            "members": layers.Softmax(name="members")(layers.Reshape((count, 2), name="by_member")(each)),
            "logits": mean,
            "outlines": layers.Activation("sigmoid", name="outlines")(network.output["outlines"]),
        }
        return keras.Model(network.input, outputs)


def balanced_weights(covid: Array, sources: Array) -> Array:
    """The classes weigh the same, and within one so do the sources: a large one is only a few patients."""
    weights = np.zeros(len(covid))
    for side, total in ((covid, PREVALENCE), (~covid, 1 - PREVALENCE)):
        _, cell, sizes = np.unique(sources[side], return_inverse=True, return_counts=True)
        says = np.minimum(sizes, FULL_SOURCE)
        weights[side] = total * (says / sizes)[cell] / says.sum()
    return weights * len(weights)


def points_with_doubt(probabilities: Array, covid: Array, weights: Array) -> tuple[OperatingPoint, ...]:
    """The band of doubt is the narrowest that leaves few errors outside it, unless that would abstain too often."""
    # A calibrated probability that assumes half are positive makes the fewest balanced errors at one half.
    points = operating_points(covid, probabilities, weights, balanced=PREVALENCE)
    distance = np.abs(logit(np.clip(probabilities, 1e-6, 1 - 1e-6)) - logit(PREVALENCE))
    wrong, margin = (probabilities >= PREVALENCE) != covid, LEAST_DOUBT
    for wider in np.arange(LEAST_DOUBT, 3, 0.05):
        sure = distance >= wider
        if np.average(~sure, weights=weights) > MOST_IN_DOUBT:
            break
        margin = float(wider)
        if np.average(wrong[sure], weights=weights[sure]) <= WRONG_WHEN_SURE:
            break
    bands = (tuple(expit(logit(point.threshold) + np.array([-margin, margin])).round(4).tolist()) for point in points)
    return tuple(point.model_copy(update={"doubt": band}) for point, band in zip(points, bands, strict=True))


def _dense(x: Tensor, kernel: Array, bias: Array, name: str) -> Tensor:
    layer = layers.Dense(len(bias), name=name)
    output = layer(x)
    layer.set_weights([kernel, bias])
    return output
