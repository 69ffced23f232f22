"""The bundled models on whole studies of patients whom they did not learn from. Nothing may be tuned to pass these."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from groundglass.reading import slabs
from groundglass.reading.reader import Choices
from tests.support import missed
from training.data.datasets import load_set
from training.data.samples import opened
from training.evaluation.prediction import predict
from training.recipes.default import scorecard, sources


@pytest.fixture(scope="module")
def cases(data):
    samples = sources.samples_in(data)
    return lambda split: sources.study_cases([sample for sample in samples if sample.split == split])


@pytest.fixture(scope="module")
def study_reader(reader):
    return reader.study_reader(Choices())


def moved(volume, move):
    """As pictures, so that no header says which way up they are."""
    slices = (replace(item, hounsfield=lambda item=item: move(item.hounsfield()).copy()) for item in volume.slices)
    return replace(volume, slices=tuple(slices), oriented=False)


def variants(volume):
    steps = slabs.steps_of(volume.slices)
    coarsest = 2 if steps is None else int(10.01 / np.median(steps))
    return {
        "whole": volume,
        "every second": replace(volume, slices=volume.slices[::2]),
        "thinned": replace(volume, slices=volume.slices[1::coarsest]),
        "mirrored": moved(volume, np.fliplr),
        "turned": moved(volume, partial(np.rot90, k=1 + len(volume.slices) % 3)),
    }


@pytest.fixture(scope="module")
def validation(cases, study_reader):
    """Each validation study's label, and its readings by variant."""
    found = []
    for case in (case for case in cases("val") if case.sample.study):
        with opened(case.samples) as [study]:
            [series] = study.series
            decoded = tuple(replace(item, hounsfield=cache(item.hounsfield)) for item in series.volume.slices)
            readings = {
                name: study_reader.read(study, (replace(series, volume=volume),)).result
                for name, volume in variants(replace(series.volume, slices=decoded)).items()
            }
        found.append((case.sample.label, readings))
    return found


def shifts(validation, variant):
    return [abs(own[variant].probabilities["covid"] - own["whole"].probabilities["covid"]) for _, own in validation]


def test_no_thinning_mirror_or_turn_gives_the_other_class(validation):
    for label, readings in validation:
        assert {reading.verdict for reading in readings.values()} <= {label, "indeterminate"}
    assert max(shifts(validation, "turned")) <= 0.01


@pytest.mark.parametrize(("summary", "most"), [(np.mean, 0.05), pytest.param(np.max, 0.1, marks=missed("It is 0.12."))])
def test_every_second_slice_hardly_moves_the_probability(summary, most, validation):
    assert summary(shifts(validation, "every second")) <= most


def test_mild_disease_is_kept_and_clear_lungs_are_cleared(cases, study_reader):
    mild = predict([case for case in cases("val") if case.sample.patient in sources.HELD_OUT], study_reader)
    verdicts = {own.case.sample.path.name[0]: own.verdict for own in mild}
    assert verdicts.pop("6") == "non-covid"
    assert verdicts.keys() == set("237")
    assert "non-covid" not in verdicts.values()


@pytest.mark.parametrize("label", ["covid", "non-covid"])
def test_the_test_studies(label, cases, study_reader):
    own = predict([case for case in cases("test") if case.sample.label == label], study_reader)
    verdicts = Counter(prediction.verdict for prediction in own)
    assert verdicts[label] >= 5
    assert verdicts.keys() <= {label, "indeterminate"}


def test_lung_masks_match_the_challenges(cases, study_reader):
    for case in (case for case in cases("test") if case.sample.study and case.sample.lung_mask):
        figures = scorecard.mask_figures(case, study_reader)
        assert figures["lung_dice"] >= 0.97
        assert abs(figures["lung_volume_error"]) <= 0.03
        assert figures["slices_below_base"] == 0


@missed("The default model's is 0.65.")
def test_opacity_masks_match_medsegs(cases, study_reader):
    medseg = [case for case in cases("test") if case.sample.source == "medseg-volumes"]
    assert np.mean([scorecard.mask_figures(case, study_reader)["opacity_dice"] for case in medseg]) >= 0.72


@pytest.fixture(scope="module")
def mosmed(data, study_reader):
    plain = [sample for sample in load_set(data / "slices/mosmed") if sample.grade != "CT-1"]
    figures = scorecard.slice_figures(predict(sources.slice_cases(plain), study_reader), study_reader)
    return {name: figures[name]["value"] for name in ("auc", "false_alarms", "misses")}


@pytest.mark.parametrize(
    ("figure", "low", "high"),
    [
        pytest.param("auc", 0.94, 1, marks=missed("The default model's is 0.915.")),
        ("false_alarms", 0, 0.05),
        pytest.param("misses", 0, 0.1, marks=missed("The default model misses 24%.")),
    ],
)
def test_mosmeds_normals_against_ct_2_and_above(figure, low, high, mosmed):
    assert low <= mosmed[figure] <= high
