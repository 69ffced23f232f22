"""Turn the members' logits into calibrated probabilities, a join and operating points, on validation slices."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers
from scipy.special import expit, logit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.neural_network import MLPClassifier

from groundglass.arrays import Array
from groundglass.models.manifest import OperatingPoint
from training.operating_points import operating_points

FOLDS = 5
PREVALENCE = 0.5
DISAGREEMENT = 0.5
WRONG_WHEN_SURE = 0.05
MOST_IN_DOUBT = 0.15
FULL_SOURCE = 50
"""A source with fewer slices of a class than this weighs less."""
AMOUNT_SCALES = (1000, 200, 50, 12)

Dense = tuple[Array, Array, str]
"""A layer's kernel, bias and activation."""


@dataclass(frozen=True)
class Validation:
    covid: Array
    sources: Array
    patients: Array

    @property
    def weights(self) -> Array:
        """The classes weigh the same, and within one so do the sources: a large one is only a few patients."""
        weights = np.zeros(len(self.covid))
        for side, total in ((self.covid, PREVALENCE), (~self.covid, 1 - PREVALENCE)):
            _, cell, sizes = np.unique(self.sources[side], return_inverse=True, return_counts=True)
            says = np.minimum(sizes, FULL_SOURCE)
            weights[side] = total * (says / sizes)[cell] / says.sum()
        return weights * len(weights)


@dataclass(frozen=True)
class Calibration:
    slopes: Array
    """From each of `evidence_of` to each member's logit."""
    offsets: Array
    member_weights: Array
    method: str
    join: list[Dense]
    log_losses: dict[str, float]
    """Of each method, cross-validated by patient."""

    def attach(self, network: keras.Model) -> keras.Model:
        """The served network: classes in the order covid, non-covid."""
        logits = _dense(evidence_of(network), np.kron(self.slopes, [1, 0]), np.kron(self.offsets, [1, 0]), "linear")
        members = layers.Softmax()(layers.Reshape((-1, 2))(logits))
        joined = layers.Flatten()(members)
        for layer in self.join:
            joined = _dense(joined, *layer)
        outlines = layers.Activation("sigmoid")(network.output["outlines"])
        return keras.Model(network.input, {"probabilities": joined, "members": members, "outlines": outlines})


def evidence_of(network: keras.Model) -> object:
    """The members' raw logits, then how much of the crop is outlined as opacity, on a roughly logarithmic scale."""
    outlined = layers.Activation("sigmoid")(network.output["outlines"])
    steps = np.outer([0, 1], AMOUNT_SCALES)
    amounts = _dense(layers.GlobalAveragePooling2D()(outlined), steps, np.zeros(len(AMOUNT_SCALES)), "tanh")
    amount = _dense(amounts, np.ones((len(AMOUNT_SCALES), 1)), np.zeros(1), "linear")
    return layers.Concatenate()([network.output["members"], amount])


def calibrate(evidence: Array, validation: Validation) -> Calibration:
    """Each member is given the amount of opacity too, which carries over to other sources better than its own logit."""
    covid, weights, count = validation.covid, validation.weights, evidence.shape[1] - 1
    slopes, offsets = np.zeros((count + 1, count)), np.zeros(count)
    for member in range(count):
        inputs = [member, count]
        fit = LogisticRegression(C=100).fit(evidence[:, inputs], covid, weights)
        slopes[inputs, member], offsets[member] = fit.coef_[0], fit.intercept_[0]
    opinions = expit(evidence @ slopes + offsets)
    outputs = np.dstack([opinions, 1 - opinions]).reshape(len(opinions), -1)
    losses = {}
    for name, method in METHODS.items():
        held_out = np.zeros(len(covid))
        for seen, unseen in StratifiedGroupKFold(FOLDS).split(outputs, covid, validation.patients):
            held_out[unseen] = _forward(method(outputs[seen], covid[seen], weights[seen]), outputs[unseen])[:, 0]
        losses[name] = round(float(log_loss(covid, held_out, sample_weight=weights)), 4)
    best = min(losses, key=losses.__getitem__)
    join = METHODS[best](outputs, covid, weights)
    return Calibration(slopes, offsets, _accuracy_shares(outputs, covid, weights), best, join, losses)


def points_with_doubt(probabilities: Array, validation: Validation) -> tuple[OperatingPoint, ...]:
    """The band of doubt is the narrowest that leaves few errors outside it, unless that would abstain too often."""
    covid, weights = validation.covid, validation.weights
    # A calibrated probability that assumes half are ill makes the fewest balanced errors at one half.
    points = operating_points(covid, probabilities, weights, balanced=PREVALENCE)
    distance = np.abs(logit(np.clip(probabilities, 1e-6, 1 - 1e-6)) - logit(points[0].threshold))
    wrong, margin = (probabilities >= points[0].threshold) != covid, 0.0
    for wider in np.arange(0.05, 3, 0.05):
        sure = distance >= wider
        if np.average(~sure, weights=weights) > MOST_IN_DOUBT:
            break
        margin = float(wider)
        if np.average(wrong[sure], weights=weights[sure]) <= WRONG_WHEN_SURE:
            break
    bands = (tuple(expit(logit(point.threshold) + np.array([-margin, margin])).round(4).tolist()) for point in points)
    return tuple(point.model_copy(update={"doubt": band}) for point, band in zip(points, bands, strict=True))


def _accuracy_shares(outputs: Array, covid: Array, weights: Array) -> Array:
    accuracies = np.average((outputs[:, ::2] >= 0.5) == covid[:, None], axis=0, weights=weights)
    return np.asarray(accuracies / accuracies.sum())


def _consensus(outputs: Array, covid: Array, weights: Array) -> list[Dense]:
    return [(np.kron(_accuracy_shares(outputs, covid, weights)[:, None], np.eye(2)), np.zeros(2), "linear")]


def _o_ednc(outputs: Array, covid: Array, weights: Array) -> list[Dense]:
    fit = LogisticRegression().fit(outputs, covid, weights)
    return [_two_classes(fit.coef_.T, fit.intercept_)]


def _dvx(outputs: Array, covid: Array, weights: Array) -> list[Dense]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = MLPClassifier((10,), solver="lbfgs", alpha=1, random_state=0).fit(outputs, covid, sample_weight=weights)
    return [(fit.coefs_[0], fit.intercepts_[0], "relu"), _two_classes(fit.coefs_[1], fit.intercepts_[1])]


METHODS: dict[str, Callable[[Array, Array, Array], list[Dense]]] = {
    "the weighted consensus of their probabilities": _consensus,
    "O-EDNC's softmax over their outputs": _o_ednc,
    "EnsembleDVX's 6–10–2 stacker": _dvx,
}


def _two_classes(kernel: Array, bias: Array) -> Dense:
    return np.kron(kernel, [1, 0]), np.kron(bias, [1, 0]), "softmax"


def _forward(join: list[Dense], x: Array) -> Array:
    for kernel, bias, activation in join:
        x = x @ kernel + bias
        x = softmax(x, axis=1) if activation == "softmax" else np.maximum(x, 0) if activation == "relu" else x
    return x


def _dense(x: object, kernel: Array, bias: Array, activation: str) -> object:
    layer = layers.Dense(len(bias), activation)
    output = layer(x)
    layer.set_weights([kernel, bias])
    return output
