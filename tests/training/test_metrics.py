import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from training.evaluation.metrics import Scored, calibration_error, measures, summarise
from training.evaluation.operating_points import operating_points
from training.recipes.papers.figures import ET_NET_FOLDS, mann_whitney


def drawn(seed, count=80):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    scores = np.clip(0.65 - 0.3 * labels + rng.normal(0, 0.2, count), 0.01, 0.99).round(2) + 0.001
    return Scored(labels, np.arange(count), np.c_[scores, 1 - scores], 0), rng.integers(1, 4, count).astype(float)


@given(st.integers(0, 2**32))
def test_weighted_metrics_are_scikit_learns(seed):
    scored, weights = drawn(seed)
    truth, scores = scored.labels == 0, scored.probabilities[:, 0]
    ours = measures(scored, weights[None])
    for name, function, arguments in (
        ("accuracy", reference.accuracy_score, (truth, scores > 0.5)),
        ("precision", reference.precision_score, (truth, scores > 0.5)),
        ("sensitivity", reference.recall_score, (truth, scores > 0.5)),
        ("specificity", reference.recall_score, (~truth, scores < 0.5)),
        ("f1", reference.f1_score, (truth, scores > 0.5)),
        ("auc", reference.roc_auc_score, (truth, scores)),
        ("log_loss", reference.log_loss, (truth, scores)),
    ):
        assert ours[name][0] == pytest.approx(function(*arguments, sample_weight=weights)), name


def test_calibration_error():
    truth, scores = np.array([True, True, False, False]), np.array([0.95, 0.95, 0.95, 0.15])
    assert calibration_error(np.ones((1, 4)), truth, scores)[0] == pytest.approx((0.85 + 0.15) / 4)


def test_more_slices_of_the_same_patients_do_not_narrow_an_interval():
    scored, _ = drawn(0)
    tenfold = Scored(
        *(np.repeat(part, 10, axis=0) for part in (scored.labels, scored.patients, scored.probabilities)), 0
    )
    once, repeated = (summarise([own], ["a", "b"])["metrics"]["accuracy"] for own in (scored, tenfold))
    assert repeated == once
    assert 0.1 < once["high"] - once["low"] < 0.25


def test_the_papers_mann_whitney():
    assert mann_whitney([0.9738, 0.9718, 0.9778, 0.9758, 0.9738], ET_NET_FOLDS) == 0.2948


@given(st.integers(0, 2**32))
def test_operating_points_do_what_they_state(seed):
    scored, _ = drawn(seed)
    truth, scores = scored.labels == 0, scored.probabilities[:, 0]
    balanced, sensitive, specific = points = operating_points(truth, scores)
    assert sensitive.threshold <= balanced.threshold <= specific.threshold
    assert sensitive.sensitivity >= 0.95
    for point in points:
        assert point.sensitivity == pytest.approx(np.mean(scores[truth] >= point.threshold), abs=1e-3)
        assert point.specificity == pytest.approx(np.mean(scores[~truth] < point.threshold), abs=1e-3)
