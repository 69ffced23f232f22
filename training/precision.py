"""Measure whether a model keeps its results in bfloat16. Only then does the app use that precision for it."""

import numpy as np

from groundglass.arrays import Array
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import Manifest
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel
from training.slice_readings import SliceReadings

TOLERANCE = 0.02
LONG_SERIES = 50


def drift(stored: StoredModel[Manifest], runtime: Runtime, images: Array) -> float | None:
    """The most that a probability moves over held-out images; None where this machine has no bfloat16."""
    if not runtime.has_bfloat16:
        return None
    batches = np.array_split(images, -(-len(images) // runtime.batch))
    exact, fast = (
        np.concatenate([classifier.score(batch).probabilities for batch in batches])
        for classifier in (Classifier(stored.with_bfloat16(on), runtime) for on in (False, True))
    )
    return float(np.abs(fast - exact).max())


def holds(measured: float | None) -> bool:
    return measured is not None and measured <= TOLERANCE


def study_drift(exact: SliceReadings, quick: SliceReadings, manifest: Manifest) -> float:
    """The most that a study's probability moves, over every run of LONG_SERIES consecutive slices of one patient."""

    def probability(study: SliceReadings) -> float:
        return float(study.where(study.lung).as_study(manifest)[0][0])

    patients, usable = exact.patients, exact.lung & quick.lung
    runs = (np.arange(start, start + LONG_SERIES) for start in range(len(patients) - LONG_SERIES + 1))
    studies = [run for run in runs if len(set(patients[run])) == 1 and usable[run].any()]
    return max((abs(probability(exact.where(run)) - probability(quick.where(run))) for run in studies), default=1)
