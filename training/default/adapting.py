"""Fit the default model to one site's cases, and compare the two on that site's held-out patients."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from groundglass.imaging.crop import prepare, resize
from groundglass.models.hdf5 import open_network
from groundglass.models.runtime import choose_runtime
from groundglass.models.store import DEFAULT, FINDER, Store
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training import export
from training.default.calibration import FOLDS
from training.default.examples import Example
from training.default.fitting import BATCH, fit
from training.default.freezing import freeze
from training.default.networks import copy_of, reader_in
from training.default.reader import SIZE, Recipe, drawing
from training.errors import TrainingError
from training.evaluation import evaluate
from training.feeds import key_of
from training.reports.rendering import render
from training.samples import Sample
from training.survey import read_sets

CLASSES = ("covid", "non-covid")
GENTLE_RATE = 1e-4
"""A tenth of the recipe's, so that a few dozen cases do not undo it."""


def adapt(
    data: Path, out: Path, settings: Settings, name: str, seed: int, fine_tune: bool, epochs: int
) -> dict[str, Any]:
    """The report's figures. The test split is scored only once the model is frozen."""
    if not re.fullmatch(r"\w[\w.-]*", name) or name in (DEFAULT, FINDER):
        raise TrainingError(f"--name takes letters, digits and . _ -, and cannot be {DEFAULT} or {FINDER}.")
    found, _ = read_sets([data])
    samples = [sample for sample in found if sample.label in CLASSES]
    held_out = {sample.patient for sample in _part(samples, {"test"}, 1, "compare on")}
    samples = [sample for sample in samples if sample.patient not in held_out]
    calibrating = _part(samples, {"val"} if fine_tune else {"train", "val"}, FOLDS, "calibrate on")

    store, runtime = Store(settings.model_store), choose_runtime(settings)
    base, finder = store.model(DEFAULT), LungFinder(store.finder(), runtime)
    network = reader_in(open_network(base.folder / export.NETWORK))
    if fine_tune:
        training = _part(samples, {"train"}, FOLDS, "fine-tune on")
        steps = -(-epochs * len(training) // BATCH)
        work = out / "work" / key_of(base.manifest.version, seed, steps, [(found[s], s.label) for s in training])
        draw = drawing(
            _outlined(training, network, finder),
            Recipe(scanners=True, model_labelled=True),
            SIZE,
            {samples[0].source: 1},
        )
        network = fit(partial(copy_of, network), draw, steps, seed, work, GENTLE_RATE)

    how = "fine-tuned and recalibrated" if fine_tune else "recalibrated"
    with export.staged(settings.model_store / name) as folder:
        fields = {
            "description": f"The default model, {how} on {samples[0].source}",
            "trained_on": (*base.manifest.trained_on, samples[0].source),
            "study_band": base.manifest.study_band,
            # Key slices are already their scans' most positive, so calibrating on them needs no offset.
            "study_offset": 0,
        }
        manifest, _ = freeze(network, calibrating, finder, runtime, folder, **fields)
        export.describe(folder, manifest, manifest.description)
    figures, adapted = (evaluate([data], model, "test", settings) for model in (DEFAULT, name))
    figures["models"] |= adapted["models"]
    figures["notes"] = [
        f"{model}, {note}" for model, own in ((DEFAULT, figures), (name, adapted)) for note in own["notes"]
    ]
    figures["notes"].append(f"Exported {settings.model_store / name}. Use it only if it is clearly the better.")
    patients = len({sample.patient for sample in calibrating})
    card = render("adapted-card.md", name=name, manifest=manifest, base=base.manifest, patients=patients, **figures)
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


def _outlined(samples: Sequence[Sample], network: keras.Model, finder: LungFinder) -> list[Example]:
    """The cases have no masks, so the network is held to its own outlines while it learns their labels."""
    greys = [sample.grey() for sample in samples]
    boxes = [finder.find([grey])[0].crop for grey in greys]
    images = np.stack([prepare(grey, box, SIZE) for grey, box in zip(greys, boxes, strict=True)])
    maps, examples = expit(network.predict(images[..., None], verbose=0)["outlines"]), []
    for sample, grey, box, own in zip(samples, greys, boxes, maps, strict=True):
        masks = np.zeros((*grey.shape, 2), np.int8)
        box.cut(masks)[:] = resize(own, box.width, box.height) > 0.5
        examples.append(Example(sample, grey, masks.max(axis=2), masks[..., 1], sample.label == "covid"))
    return examples
