import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.reading.study_rule import joined, offset, slice_weights

SCORES = st.lists(st.floats(0, 1), min_size=2, max_size=40).map(np.array)


@pytest.fixture(scope="module")
def study(reader):
    def run(scores, weights):
        rows = np.c_[scores, 1 - scores]
        return joined(reader.classifiers["default"].manifest, rows, rows[:, None], weights)[0][0]

    return run


@given(SCORES, st.integers(2, 6))
def test_thinner_slices_change_nothing(study, scores, times):
    thinner = np.repeat(scores, times)
    assert study(thinner, np.ones(len(thinner))) == pytest.approx(study(scores, np.ones(len(scores))))


@given(SCORES, st.data())
def test_one_region_in_thinner_slices_changes_nothing(study, scores, data):
    times = np.array(data.draw(st.lists(st.integers(1, 5), min_size=len(scores), max_size=len(scores))))
    assert study(np.repeat(scores, times), np.repeat(1 / times, times)) == pytest.approx(
        study(scores, np.ones(len(scores)))
    )


@given(st.integers(1, 60), st.floats(0, 1))
def test_disease_in_a_fifth_of_the_slices_is_not_missed_at_any_height(study, reader, fifth, height):
    count = 5 * fifth
    scores, start = np.full(count, 0.03), round(height * (count - fifth))
    scores[start : start + fifth] = 0.95
    lung = np.sin(np.linspace(0.15, np.pi - 0.15, count))
    doubt = reader.classifiers["default"].manifest.operating_points[0].doubt
    # At the very apex or base a fifth of the slices is far less than a fifth of the lung, and may be left in doubt.
    at_an_end = start < fifth or start > count - 2 * fifth
    assert study(scores, slice_weights(np.ones(count), lung)) > doubt[0 if at_an_end else 1]


def test_a_lone_slice_keeps_its_probability(study):
    assert study(np.array([0.8]), np.ones(1)) == pytest.approx(0.8)


def test_the_offset_moves_only_the_positive_classs_odds():
    assert offset(np.array([0.2, 0.5, 0.3]), 1, np.log(3)) == pytest.approx([0.1, 0.75, 0.15])


def test_a_dense_slice_between_open_ones_counts_in_full():
    assert slice_weights(np.ones(5), np.array([0.02, 0.2, 0, 0.2, 0.04])) == pytest.approx([0.25, 1, 1, 1, 0.5])
