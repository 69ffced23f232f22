import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.models.consensus import heaviest, reaching, vote

POSITIVE = 1


def ballots(*choices):
    return 0.2 + 0.4 * np.eye(3)[list(choices)][None]


def test_a_class_gets_the_weight_of_those_who_chose_it():
    accuracies = np.array([99.594, 99.594, 99.391, 97.105, 99.594])
    assert vote(ballots(0, 0, 1, 2, 0), accuracies, POSITIVE)[0] == pytest.approx([0.60326, 0.20068, 0.19606], abs=1e-5)


def test_a_tie_goes_to_the_positive_class():
    assert heaviest(vote(ballots(0, 1, 0, 1), np.full(4, 0.1), POSITIVE), POSITIVE) == [POSITIVE]


@pytest.mark.parametrize(("chosen", "threshold", "winner"), [(2, 0.2, 2), (2, 0.3, 0), (0, 0.6, 1), (1, 0.3, 1)])
def test_rule_two(chosen, threshold, winner):
    assert reaching(np.array([0.5, 0.3, 0.2]), chosen, threshold, POSITIVE) == winner


@given(st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1))
def test_a_lower_threshold_never_loses_a_positive(seed, a, b):
    shares = np.random.default_rng(seed).dirichlet(np.ones(3), 30)
    low, high = (reaching(shares, POSITIVE, threshold, POSITIVE) == POSITIVE for threshold in sorted([a, b]))
    assert np.all(low >= high)
