"""The bundled study model, on scans whose slabs' scores and masks are given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from groundglass.imaging.crop import Box
from groundglass.imaging.volume import Slice
from groundglass.reading import key_slices, study_model
from groundglass.reading.masks import GRID, Masks
from groundglass.reading.scoring import Scan, Score, SlabResult

LOGITS = st.lists(st.floats(-6, 6), min_size=12, max_size=40)
BOX, SHAPE = Box(0, 0, GRID, GRID), (GRID, GRID)


def score_of(logit):
    """Two lungs, each with an opacity that grows with the logit."""
    cells, rows = np.zeros((3, GRID, GRID), bool), max(0, round(8 * logit))
    cells[0, 40:180, 20:100] = cells[0, 40:180, 124:204] = True
    cells[1:, 180 - rows : 180, 20:50] = cells[1:, 180 - rows : 180, 174:204] = True
    probabilities = expit([logit, -logit])
    return Score(BOX, probabilities, np.tile(probabilities, (3, 1)), logit, Masks.from_cells(cells, BOX, SHAPE), None)


def scan_of(logits, lung=None):
    shares = np.full(len(logits), 0.2) if lung is None else lung
    slabs = zip(logits, shares, strict=True)
    return Scan([SlabResult((Slice("", None, None),), SHAPE, share, True, score_of(x)) for x, share in slabs])


@pytest.fixture(scope="module")
def manifest(reader):
    return reader.classifiers["default"].manifest


def probability(manifest, scan):
    return study_model.joined(manifest, study_model.counted_in(scan, manifest).features)[0][0]


@given(LOGITS, st.integers(2, 4))
def test_thinner_slices_change_nothing(manifest, logits, times):
    thin, thick = scan_of(np.repeat(logits, times)), scan_of(logits)
    assert probability(manifest, thin) == pytest.approx(probability(manifest, thick), abs=1e-4)


@given(st.integers(3, 12), st.floats(0, 1))
def test_disease_in_a_fifth_of_the_slices_is_found_at_any_height(manifest, fifth, height):
    count = 5 * fifth
    logits, start = np.full(count, -4.0), round(height * (count - fifth))
    logits[start : start + fifth] = 4
    scan = scan_of(logits, np.sin(np.linspace(0.15, np.pi - 0.15, count)))
    assert probability(manifest, scan) > manifest.points_for(count)[0].doubt[1]


@given(st.floats(-6, 6))
def test_a_lone_slice_keeps_its_probability_and_its_twin_hardly_moves_it(manifest, logit):
    assert probability(manifest, scan_of([logit])) == pytest.approx(expit(logit))
    assert probability(manifest, scan_of([logit] * 2)) == pytest.approx(expit(logit), abs=0.05)


@given(LOGITS)
def test_the_first_key_slice_carries_the_verdict(manifest, logits):
    features = study_model.counted_in(scan_of(logits), manifest).features
    positive = features.probabilities[:, 0]
    first = key_slices.key_places(positive, features.parts)[0]
    assert features.parts[first] > 0
    assert positive[first] * features.parts[first] == pytest.approx(np.max(positive * features.parts))


def test_a_format_1_rank_band_is_the_simplest_study_model(manifest):
    band = {"study_band": (0.1, 0.3), "study_weights": {"band": 1}, "study_offset": -0.5, "study_slabs": 2}
    logits = np.linspace(3, -3, 10)
    mean = expit(logits[1:3]).mean()
    expected = expit(np.log(mean / (1 - mean)) - 0.5)
    assert probability(manifest.model_copy(update=band), scan_of(logits)) == pytest.approx(expected)


def test_the_offset_moves_only_the_positive_classs_odds():
    assert study_model.offset(np.array([0.2, 0.5, 0.3]), 1, np.log(3)) == pytest.approx([0.1, 0.75, 0.15])


def test_a_dense_slab_between_open_ones_counts_in_full():
    weights = study_model.slab_weights(np.ones(5), np.array([0.02, 0.2, 0, 0.2, 0.04]))
    assert weights == pytest.approx([0.25, 1, 1, 1, 0.5])
