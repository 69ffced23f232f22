import json

import numpy as np
import pytest

from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from tests.phantom import named, volume
from tests.training.phantom_sets import public_sets
from training.evaluation.calibration import Calibration, points_with_doubt
from training.recipes.default import classifier, finder, sources, stages


def test_the_whole_recipe_at_a_tiny_scale_makes_a_model_that_reads(train, read, store, tmp_path, monkeypatch):
    """An untrained network finds no lung, and draws no opacity on the right side."""
    monkeypatch.setattr(finder, "SIZE", 64)
    monkeypatch.setattr(classifier, "SIZE", 64)
    monkeypatch.setattr(stages, "STEPS", dict(zip(stages.STEPS, (70, 170, 90, 90), strict=True)))
    figures, _ = train("default", public_sets(tmp_path / "data"))

    using = Reader(Settings())
    assert using.finder.manifest.size == using.classifiers["default"].manifest.size == 64
    [diseased], [clear] = (read(named(volume(20, side)), using=using) for side in ("left", None))
    assert (diseased["verdict"], clear["verdict"]) == ("covid", "non-covid")
    assert diseased["involvement"]["left"]["percent"] > 5 > diseased["involvement"]["right"]["percent"]
    assert all(own["lung_dice"] > 0.8 for own in figures["scores"]["masks"])
    assert {own["patient"].split("-")[0] for own in figures["cross_fitted"]} <= {"val", "medseg", "coronacases"}
    assert "| With COVID-19 |" in (store / "default/card.md").read_text()
    assert json.loads((store / "default/manifest.json").read_text())["study_points"]


def test_no_patient_is_in_two_splits_and_mosmed_is_in_none(data):
    samples = sources.samples_in(data)
    assert len({(sample.patient, sample.split) for sample in samples}) == len({sample.patient for sample in samples})
    assert {sample.source for sample in samples} == set(classifier.SHARES) == set(finder.SHARES)
    assert not any("mosmed" in sample.path.parts or "dicom" in sample.path.parts for sample in samples)


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, 3000)
    covid = rng.random(3000) < 1 / (1 + np.exp(-truth))
    calibration = Calibration.fitted(np.c_[3 * truth + 1, 4 * truth, 2 * truth - 2], covid, np.ones(3000))
    assert calibration.slopes == pytest.approx([1 / 3, 1 / 4, 1 / 2, 1 / 3], rel=0.1)


def test_a_toss_up_is_in_doubt_however_cleanly_the_validation_cases_part():
    covid = np.arange(20) < 10
    balanced, *_ = points_with_doubt(np.where(covid, 0.99, 0.01), covid, np.ones(20))
    assert balanced.doubt[0] < 0.4 < 0.6 < balanced.doubt[1]
