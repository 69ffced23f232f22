from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.imaging.window import lung_window
from tests.training.phantom_sets import chest_with_masks
from training.augment import lesions, look_alikes
from training.data.examples import Example
from training.data.samples import Sample
from training.recipes.default import classifier, finder

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)


def example(number, side=None):
    hounsfield, lung, opacity = chest_with_masks(0.25 + number / 60, side)
    sample = Sample(Path(f"scan/{number}.png"), "", "medseg-volumes", opacity_mask=Path("mask"))
    return Example(sample, lung_window(hounsfield), np.dstack([lung, opacity, opacity]).astype(np.int8), bool(side))


EXAMPLES = [example(i, "right" if i % 2 else None) for i in range(30)]
CLEAR, DISEASED = EXAMPLES[10:12]


@given(SEEDS)
def test_painted_opacity_is_brighter_outlined_and_inside_the_lungs(rng):
    painted = lesions.any_opacity(CLEAR, lesions.donors_of(EXAMPLES[:4]), rng)
    outlined = painted.typical > 0
    assert painted.covid is not False
    assert not np.any(outlined & (CLEAR.lung == 0))
    assert np.all(painted.grey >= CLEAR.grey)
    assert not painted.covid or painted.grey[outlined].mean() > CLEAR.grey[outlined].mean() + 5


@given(SEEDS)
def test_a_painted_focus_runs_on_from_slab_to_slab(rng):
    levels = np.flatnonzero([slab.typical.any() for slab in lesions.foci([CLEAR] * 40, 1, rng)])
    assert np.all(np.diff(levels) == 1)


@given(SEEDS)
def test_other_disease_and_haze_stay_negative(rng):
    painted = look_alikes.shallow_breath(look_alikes.other_disease(CLEAR, rng), rng)
    assert (painted.covid, painted.typical.any()) == (False, False)
    assert painted.grey.mean() > CLEAR.grey.mean()


@given(SEEDS)
def test_a_faded_opacity_is_darker_and_nothing_else_changes(rng):
    change = lesions.faded(DISEASED, rng).grey.astype(int) - DISEASED.grey
    assert change.max() == 0
    assert change[DISEASED.opacity > 0].mean() < -5
    assert np.abs(change[DISEASED.lung == 0]).mean() < 0.1


@pytest.mark.parametrize(
    "sampler",
    [finder.teacher_sampler, partial(classifier.classifier_sampler, shares=classifier.SHARES, size=128)],
)
def test_masks_follow_the_image_through_every_augmentation(sampler):
    rng, draw = np.random.default_rng(0), sampler(EXAMPLES)
    for image, targets in (view for _ in range(60) for view in draw(rng)):
        small, (lung, opacity, *_) = image[::2, ::2], targets["outlines"].transpose(2, 0, 1)
        aerated = (lung > 0.9) & (opacity == 0)
        assert np.median(small[aerated]) < np.percentile(small[lung == 0], 98) - 25
