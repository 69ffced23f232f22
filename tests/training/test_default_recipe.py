"""The parts of the default model's recipe. The whole takes over an hour, so no test runs it."""

from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.imaging.window import lung_window
from groundglass.models.hdf5 import open_network
from tests.phantom import chest
from training import export
from training.default import calibration, finder, fitting, lesions, reader
from training.default.examples import SHARES, Example, split_of
from training.default.networks import reader_network
from training.samples import Sample


def example(number, source="medseg-volumes", side=None):
    height = 0.25 + number / 60
    clear, actual = chest(height), chest(height, side)
    lung = (clear < -400) & (clear > -930)
    lung[:60] = lung[200:] = lung[:, :30] = lung[:, 226:] = False
    sample = Sample(Path(f"scan/{number}.png"), "", source, opacity_mask=Path("mask"))
    opacity = lung & (actual - clear > 150)
    return Example(sample, lung_window(actual), lung.astype(np.int8), opacity.astype(np.int8), covid=bool(side))


EXAMPLES = [example(i, side="right" if i % 2 else None) for i in range(30)]


def test_it_trains_on_no_test_split_and_never_on_mosmed(data):
    used = split_of(data / "slices", "train") + split_of(data / "slices", "val")
    assert {sample.split for sample in used} == {"train", "val"}
    assert {sample.source for sample in used} == set(SHARES)
    assert "mosmed" not in SHARES


@given(st.integers(0, 2**32))
def test_painted_opacity_is_brighter_outlined_and_inside_the_lungs(seed):
    clear = EXAMPLES[10]
    painted = lesions.ground_glass(clear, np.random.default_rng(seed))
    outlined = painted.opacity > 0
    assert painted.covid == outlined.any()
    assert not np.any(outlined & (clear.lung == 0))
    assert np.all(painted.grey >= clear.grey)
    assert not painted.covid or painted.grey[outlined].mean() > clear.grey[outlined].mean() + 5


@given(st.integers(0, 2**32))
def test_a_faded_opacity_is_darker_and_nothing_else_changes(seed):
    ill = EXAMPLES[11]
    change = lesions.faded(ill, np.random.default_rng(seed)).grey.astype(int) - ill.grey
    assert change.max() == 0
    assert change[ill.opacity > 0].mean() < -5
    assert not change[ill.lung == 0].any() or np.abs(change[ill.lung == 0]).mean() < 0.1


def test_masks_follow_the_image_through_every_augmentation():
    rng = np.random.default_rng(0)
    draws = (
        reader.drawing(EXAMPLES, reader.Recipe(*[True] * 6), 128),
        finder._drawing(EXAMPLES, SHARES, False),
    )
    for image, targets in (draw(rng) for draw in draws for _ in range(60)):
        small, (lung, opacity) = image[::2, ::2], targets["outlines"].transpose(2, 0, 1)
        aerated = (lung > 0.9) & (opacity == 0)
        assert np.median(small[aerated]) < np.percentile(small[lung == 0], 98) - 25


def test_unknown_targets_cost_nothing():
    logits, unknown = np.full((2, 4, 4, 2), 5, np.float32), np.float32(fitting.UNKNOWN)
    assert float(fitting.outline_loss(np.full_like(logits, unknown), logits)) == 0
    assert list(fitting.member_loss(np.array([unknown, 0]), np.full((2, 3), 5.0, np.float32)) > 0) == [False, True]


def test_a_network_trains_calibrates_and_exports(tmp_path):
    trained = reader.train_reader(EXAMPLES, reader.Recipe(), None, 64, 2, 0, tmp_path / "work")
    images = np.stack([item.grey[::4, ::4, None] for item in EXAMPLES]).astype(np.float32)
    assert not np.array_equal(trained(images)["members"], reader_network(64, None)(images)["members"])

    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, 3000)
    covid = rng.random(3000) < 1 / (1 + np.exp(-truth))
    validation = calibration.Validation(covid, np.zeros(3000), np.arange(3000))
    overconfident = np.c_[3 * truth + 1, 4 * truth, 2 * truth - 2, rng.normal(size=3000)]
    calibrated = calibration.calibrate(overconfident, validation)
    assert np.diag(calibrated.slopes) == pytest.approx([1 / 3, 1 / 4, 1 / 2], rel=0.1)

    export.save_network(calibrated.attach(trained), tmp_path, half=True)
    served = open_network(tmp_path / export.NETWORK)(images)
    evidence = keras.Model(trained.input, calibration.evidence_of(trained))(images).numpy()
    expected = 1 / (1 + np.exp(-(evidence @ calibrated.slopes + calibrated.offsets)))
    assert served["members"].numpy()[..., 0] == pytest.approx(expected, abs=0.01)
    assert served["probabilities"].numpy().sum(axis=1) == pytest.approx(1, abs=1e-5)
