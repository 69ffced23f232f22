"""Rebuild the lung finder and the default model: label, train, try ideas, train, calibrate, freeze, score."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
from keras import layers
from tqdm import tqdm

from groundglass.models.classifier import Classifier
from groundglass.models.manifest import FinderManifest, Manifest
from groundglass.models.runtime import Runtime, choose_runtime
from groundglass.models.store import CARD, DEFAULT, FINDER, StoredModel
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training import export, precision
from training.default import finder, reader
from training.default.examples import SHARES, load_example, split_of
from training.default.freezing import freeze
from training.default.networks import RESNET18
from training.default.refining import refine
from training.default.scorecard import score_frozen
from training.default.study_band import choose_band
from training.default.trials import run_trials
from training.errors import TrainingError
from training.feeds import key_of
from training.hub import timm_tensors
from training.reports.charts import curves
from training.reports.rendering import render
from training.samples import Sample
from training.slice_readings import read_slices

STEPS = {"teacher": 1500, "finder": 4000, "trial": 600, "reader": 5000, "refining": 7000}
DESCRIPTION = "Three compact members on one trunk, with calibrated probabilities"
LEAST_LUNG = 0.01
LEAST_CHEST = 0.5


def build(data: Path, out: Path, store: Path, settings: Settings, seed: int, scale: float, score: bool) -> None:
    if missing := [source for source in SHARES if not (data / source / "index.csv").exists()]:
        raise TrainingError(f"{data} lacks the sets {', '.join(missing)}. docs/data.md says where each comes from.")
    steps = {stage: max(1, round(count * scale)) for stage, count in STEPS.items()}
    training, validation = split_of(data, "train"), split_of(data, "val")
    work = out / "work" / key_of(seed, steps, [(s.path.name, s.label) for s in training + validation])
    imagenet, runtime = timm_tensors(RESNET18, None), choose_runtime(settings)

    examples = finder.model_label([load_example(sample) for sample in training], imagenet, steps["teacher"], seed, work)
    _export_finder(finder.train_finder(examples, imagenet, steps["finder"], seed, work), store / FINDER)
    lung_finder = LungFinder(StoredModel.open(store / FINDER, FinderManifest), runtime)
    recipe, trials = run_trials(examples, validation, lung_finder, imagenet, steps["trial"], seed, work / "trials")
    # Faint lesions are copied from model-labelled masks, so they wait for the better ones of the last stage.
    first = replace(recipe, faint=False, thick=False)
    network = reader.train_reader(examples, first, imagenet, reader.SIZE, steps["reader"], seed, work / DEFAULT)
    network = refine(network, examples, recipe, steps["refining"], seed, work / "refined")

    with export.staged(store / DEFAULT) as folder:
        fields = {"description": DESCRIPTION, "trained_on": tuple(sorted(SHARES))}
        manifest, facts = freeze(network, validation, lung_finder, runtime, folder, **fields)
        manifest = _for_studies(StoredModel(folder, manifest), validation, lung_finder, runtime, facts)
        facts |= {"recipe": asdict(recipe), "trials": [asdict(trial) | {"merit": trial.merit} for trial in trials]}
        classifier = Classifier(StoredModel(folder, manifest), runtime)
        facts["scores"] = score_frozen(data, lung_finder, classifier) if score else None
        card = render("default-card.md", manifest=manifest, slices=len(training), **facts)
        groups = facts["scores"]["groups"] if score else {}
        drawn = {name: group for name, group in groups.items() if name.startswith(("mosmed", "all "))}
        export.describe(folder, manifest, card, curves({"protocols": drawn}) if drawn else None)
    (out / "report.json").write_text(json.dumps(facts, indent=1) + "\n", "utf-8")
    tqdm.write(f"Exported {store / FINDER} and {store / DEFAULT}. The figures are in {store / DEFAULT / CARD}.")


def _for_studies(
    stored: StoredModel[Manifest], validation: list[Sample], lungs: LungFinder, runtime: Runtime, facts: dict[str, Any]
) -> Manifest:
    """The manifest with its choices for whole studies. Adds what they rest on to `facts`."""
    exact = read_slices(validation, lungs, Classifier(stored.with_bfloat16(False), runtime))
    band = choose_band(exact)
    manifest = stored.manifest.model_copy(update={"study_band": band.band, "study_offset": band.offset})
    facts |= {"band": asdict(band), "study_drift": None}
    if manifest.bfloat16:
        quick = read_slices(validation, lungs.quick, Classifier(stored, runtime))
        facts["study_drift"] = precision.study_drift(exact, quick, manifest)
        facts["quick_slice_drift"] = float(abs(quick.probabilities - exact.probabilities)[~exact.refused].max())
    long = precision.LONG_SERIES if precision.holds(facts["study_drift"]) else None
    return manifest.model_copy(update={"bfloat16_finder_from": long})


def _export_finder(network: keras.Model, target: Path) -> None:
    outputs = {
        "outlines": layers.Activation("sigmoid")(network.output["outlines"]),
        "kind": layers.Softmax()(network.output["kind"]),
    }
    with export.staged(target) as folder:
        files = export.save_network(keras.Model(network.input, outputs), folder, half=True)
        manifest = FinderManifest(
            version=export.version_of(files),
            description="Outlines lungs and opacities, and tells an axial chest CT from other pictures",
            size=finder.SIZE,
            files=files,
            network=export.NETWORK,
            least_lung=LEAST_LUNG,
            least_chest=LEAST_CHEST,
        )
        export.describe(folder, manifest, render("finder-card.md", manifest=manifest))
