"""Score a stored model on labelled data, as the app would read it."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundglass.arrays import Array
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import INDETERMINATE, Manifest
from groundglass.models.runtime import choose_runtime
from groundglass.models.store import Store
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training.datasets import sets_in
from training.errors import TrainingError
from training.labels import NON_INFORMATIVE
from training.reports.metrics import Scored, summarise
from training.reports.rendering import machine
from training.slice_readings import NO_VERDICT, SliceReadings, read_slices
from training.survey import read_sets


def evaluate(data: Sequence[Path], model: str, split: str | None, settings: Settings) -> dict[str, Any]:
    """The figures for a report: each set by slice and, where patients have several slices, by patient."""
    store, runtime = Store(settings.model_store), choose_runtime(settings)
    classifier, finder = Classifier(store.model(model), runtime), LungFinder(store.finder(), runtime)
    manifest = classifier.manifest
    found, problems = read_sets(sets_in(data))
    chosen = [sample for sample in found if split in (None, sample.split)]
    samples = [sample for sample in chosen if sample.label in manifest.classes]
    warnings = [
        f"{count} slices labelled {label} were left out: the model's classes are {', '.join(manifest.classes)}."
        for label, count in Counter(s.label for s in chosen if s.label not in manifest.classes).items()
    ]
    if not samples:
        raise TrainingError("\n".join([*problems, *warnings, "There is nothing to score."]))
    began, readings = time.monotonic(), read_slices(samples, finder, classifier)
    seconds = (time.monotonic() - began) / len(samples)
    protocols, notes = {}, []
    for source in dict.fromkeys(sample.source for sample in samples):
        own = readings.where(readings.column("source") == source)
        if source in manifest.trained_on and split != "test":
            warnings.append(f"{model} was trained on {source}, so figures there are too good. Give --split test.")
        for unit, rows in (("slices", own), ("patients", _by_patient(own, manifest))):
            if unit == "slices" or 0 < len(rows.samples) < len(own.samples):
                verdicts = rows.verdicts(manifest)
                protocols[f"{source}, {unit}"] = summarise([_scored(rows, verdicts, manifest)], manifest.classes)
                doubts, refusals = np.sum(verdicts == INDETERMINATE), np.sum(verdicts == "refused")
                notes.append(f"{source}, {unit}: {doubts} indeterminate and {refusals} refused, which count as errors.")
    return {
        "title": f"groundglass-train evaluate: {model}",
        "options": {"data": list(data), "model": model, "version": manifest.version, "split": split},
        "machine": machine(runtime),
        "classes": manifest.classes,
        "positive": manifest.positive,
        "data": dict(sorted(Counter(f"{sample.source}: {sample.label}" for sample in samples).items())),
        "problems": problems,
        "warnings": warnings,
        "notes": notes,
        "protocols": list(protocols),
        "models": {model: {"protocols": protocols, "seconds_an_image": round(seconds, 4), "exported_as": model}},
        "mann_whitney": [],
    }


def _scored(readings: SliceReadings, verdicts: Array, manifest: Manifest) -> Scored:
    labels = np.array([manifest.classes.index(sample.label) for sample in readings.samples])
    probabilities = readings.counted(labels)
    calls = np.array([manifest.classes.index(v) if v in manifest.classes else NO_VERDICT for v in verdicts])
    if manifest.non_informative:
        # The app answers a slice with nothing to judge by refusing it, whichever model noticed.
        nothing = manifest.classes.index(manifest.non_informative)
        blank = ~readings.lung | (readings.probabilities.argmax(axis=1) == nothing)
        calls[blank], probabilities[~readings.lung] = nothing, np.eye(len(manifest.classes))[nothing]
    return Scored(labels, readings.patients, probabilities, manifest.positive_index, calls)


def _by_patient(readings: SliceReadings, manifest: Manifest) -> SliceReadings:
    """Each patient's slices joined by the app's study rule. A patient with any positive slice is positive."""
    rows, patients = [], readings.patients
    usable = ~readings.refused & (readings.column("label") != NON_INFORMATIVE)
    for patient in dict.fromkeys(patients[usable]):
        own = readings.where(usable & (patients == patient))
        sample = max(own.samples, key=lambda sample: sample.label == manifest.positive)
        if not sample.patient_is_block:
            rows.append((sample, *own.as_study(manifest), 1.0, True, False))
    columns = list(zip(*rows, strict=True)) or [()] * 6
    return SliceReadings(columns[0], *(np.array(column) for column in columns[1:]))
