"""Fit the default model to one site's cases, and compare the two on that site's held-out patients."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from groundglass.models.hdf5 import open_network
from groundglass.models.runtime import Runtime, choose_runtime
from groundglass.models.store import DEFAULT, FINDER, Store
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training.data.examples import Example, examples_of
from training.data.feeds import key_of
from training.data.labels import NEGATIVE, POSITIVE, require_meaning
from training.data.samples import Sample
from training.data.splits import with_splits
from training.data.studies import Case
from training.data.survey import read_sets
from training.engine import export
from training.engine.fit import BATCH, fit_sampled
from training.errors import TrainingError
from training.evaluation.evaluate import evaluate
from training.evaluation.rendering import render
from training.networks.compact import uncalibrated
from training.recipes.calibrating import Exporter
from training.recipes.default.classifier import classifier_sampler
from training.recipes.default.labelling import teacher_of

CLASSES = (POSITIVE, NEGATIVE)
FEWEST = 5
"""Patients of each class."""
GENTLE_RATE = 1e-4
"""A tenth of the recipe's, so that a few dozen cases do not undo it."""
STUDY_MODEL = {"slab_mm", "study_band", "study_weights", "study_offset", "study_slabs", "study_points"}


def adapt(
    data: Path, out: Path, settings: Settings, name: str, seed: int, fine_tune: bool, epochs: int, labels: str
) -> dict[str, Any]:
    """The report's figures. The test split is scored only once the model is exported."""
    if not re.fullmatch(r"\w[\w.-]*", name) or name in (DEFAULT, FINDER):
        raise TrainingError(f"--name takes letters, digits and . _ -, and cannot be {DEFAULT} or {FINDER}.")
    found, _ = read_sets([data], labels=labels)
    require_meaning({sample.label for sample in found})
    samples = [sample for sample in with_splits(list(found)) if sample.label in CLASSES]
    held_out = {sample.patient for sample in _part(samples, {"test"}, 1, "compare on")}
    samples = [sample for sample in samples if sample.patient not in held_out]
    calibrating = _part(samples, {"val"} if fine_tune else {"train", "val"}, FEWEST, "calibrate on")
    slices, studies = ([Case.alone(s) for s in calibrating if s.study == whole] for whole in (False, True))
    if studies:
        _part([case.sample for case in studies], {"train", "val"}, FEWEST, "fit the study model on whole studies of")

    store, runtime = Store(settings.model_store), choose_runtime(settings)
    base, finder = store.model(DEFAULT), LungFinder(store.finder(), runtime)
    served = open_network(base.folder / export.NETWORK)
    if fine_tune:
        training = _part(samples, {"train"}, FEWEST, "fine-tune on")
        examples = _self_labelled(training, base.manifest.slab_mm, uncalibrated(served), finder, runtime)
        draw = classifier_sampler(examples, {samples[0].source: 1}, base.manifest.size, paint=False)
        key = key_of(base.manifest.version, list(found.values()), training)
        steps = -(-epochs * len(examples) // BATCH)
        served = fit_sampled(
            name, lambda: uncalibrated(served), draw, key, steps, GENTLE_RATE, seed, out / "work"
        ).load()

    how = "fine-tuned and recalibrated" if fine_tune else "recalibrated"
    with export.staged(settings.model_store / name) as folder:
        fields = {field: getattr(base.manifest, field) for field in STUDY_MODEL} | {
            "description": f"The default model, {how} on {samples[0].source}",
            "trained_on": (*base.manifest.trained_on, samples[0].source),
        }
        manifest, _ = Exporter(finder, runtime, folder, seed).export(uncalibrated(served), slices, studies, **fields)
        export.describe(folder, manifest, manifest.description)
    figures, adapted = (evaluate([data], model, "test", labels, settings)[0] for model in (DEFAULT, name))
    figures["models"] |= adapted["models"]
    figures["notes"] = [
        f"{model}, {note}" for model, own in ((DEFAULT, figures), (name, adapted)) for note in own["notes"]
    ]
    if not studies:
        figures["notes"].append("These cases are slices, so the study model is still the default's.")
    figures["notes"].append(f"Exported {settings.model_store / name}. Use it only if it is clearly the better.")
    known = {"patients": len({sample.patient for sample in calibrating}), "studies": len(studies)}
    card = render("adapted-card.md", name=name, manifest=manifest, base=base.manifest, **known, **figures)
    export.describe(settings.model_store / name, manifest, card)
    return figures | {"title": f"groundglass-train adapt: {DEFAULT} and {name}"}


def _part(samples: Sequence[Sample], splits: set[str], fewest: int, purpose: str) -> list[Sample]:
    part = [sample for sample in samples if sample.split in splits]
    counts = [len({sample.patient for sample in part if sample.label == label}) for label in CLASSES]
    if min(counts) < fewest:
        raise TrainingError(
            f"Too few patients to {purpose}: {counts[0]} covid and {counts[1]} non-covid are marked "
            f"{' or '.join(sorted(splits))}, and each class needs {fewest}. Gather more cases."
        )
    return part


def _self_labelled(
    samples: Sequence[Sample], slab_mm: float | None, network: keras.Model, finder: LungFinder, runtime: Runtime
) -> list[Example]:
    """The cases have no masks, so the network is held to its own while it learns their labels."""
    teacher, examples = teacher_of(network, runtime), []
    for example in (example for sample in samples for example in examples_of(sample, slab_mm)):
        [lungs] = finder.find([example.grey])
        if lungs.present:
            masks = (teacher(example, lungs.crop) > 0.5).astype(np.int8)
            # A study's label does not say which of its slabs show the disease.
            unsure = example.sample.study and example.covid and not masks[..., -1].any()
            examples.append(replace(example, masks=masks, covid=None if unsure else example.covid).shrunk(320))
    return examples
