"""Rebuild the lung finder and the default model: label, train, try ideas, train, calibrate, freeze, score."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from tqdm import tqdm

from groundglass.imaging.crop import prepare
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import FinderManifest, Manifest, Member
from groundglass.models.runtime import Runtime, choose_runtime
from groundglass.models.store import CARD, DEFAULT, FINDER, StoredModel
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training import export
from training.default import calibration, finder, reader
from training.default.examples import SHARES, load_example, split_of
from training.default.networks import MEMBERS, RESNET18
from training.default.scorecard import score_frozen
from training.default.study_band import choose_band
from training.default.trials import run_trials
from training.errors import TrainingError
from training.feeds import key_of
from training.hub import timm_tensors
from training.reports.charts import curves
from training.reports.rendering import render
from training.samples import Sample
from training.slice_readings import SliceReadings, read_slices

STEPS = {"teacher": 1500, "finder": 4000, "trial": 600, "reader": 5000, "refining": 1500}
LEAST_LUNG = 0.01
LEAST_CHEST = 0.5
BFLOAT16_TOLERANCE = 0.02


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
    network = reader.train_reader(examples, recipe, imagenet, reader.SIZE, steps["reader"], seed, work / DEFAULT)
    network = reader.refine(network, examples, recipe, steps["refining"], seed, work / "refined")

    with export.staged(store / DEFAULT) as folder:
        manifest, facts = _freeze(network, validation, lung_finder, runtime, folder)
        facts |= {"recipe": asdict(recipe), "trials": [asdict(trial) | {"merit": trial.merit} for trial in trials]}
        classifier = Classifier(StoredModel(folder, manifest), runtime)
        facts["scores"] = score_frozen(data, lung_finder, classifier) if score else None
        card = render("default-card.md", manifest=manifest, slices=len(training), **facts)
        groups = facts["scores"]["groups"] if score else {}
        drawn = {name: group for name, group in groups.items() if name.startswith(("mosmed", "all "))}
        export.describe(folder, manifest, card, curves({"protocols": drawn}) if drawn else None)
    (out / "report.json").write_text(json.dumps(facts, indent=1) + "\n", "utf-8")
    tqdm.write(f"Exported {store / FINDER} and {store / DEFAULT}. The figures are in {store / DEFAULT / CARD}.")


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


def _freeze(
    network: keras.Model, samples: list[Sample], lung_finder: LungFinder, runtime: Runtime, folder: Path
) -> tuple[Manifest, dict[str, Any]]:
    """Every remaining choice, made on validation slices. Writes the network's file."""
    greys = [sample.grey() for sample in samples]
    found = lung_finder.find(greys)
    usable = np.array([not lungs.objection(grey, False) for grey, lungs in zip(greys, found, strict=True)])
    usable &= [sample.label != "no-lung" for sample in samples]
    if not usable.any():
        raise TrainingError("The lung finder found no lung in the validation slices. Raise --scale.")
    images = np.stack([prepare(grey, lungs.crop, reader.SIZE) for grey, lungs in zip(greys, found, strict=True)])
    columns = np.array([(s.label, s.source, f"{s.source}/{s.patient}") for s in samples])[usable].T
    validation = calibration.Validation(columns[0] == "covid", columns[1], columns[2])
    evidence = keras.Model(network.input, calibration.evidence_of(network)).predict(
        images[usable, ..., None], verbose=0
    )
    calibrated = calibration.calibrate(evidence, validation)
    files = export.save_network(calibrated.attach(network), folder, half=True)
    manifest = Manifest(
        version=export.version_of(files),
        description="Three compact members on one trunk, with calibrated probabilities",
        size=reader.SIZE,
        files=files,
        network=export.NETWORK,
        classes=("covid", "non-covid"),
        positive="covid",
        crop="lungs",
        members=tuple(
            Member(name=n, weight=round(w, 4)) for n, w in zip(MEMBERS, calibrated.member_weights, strict=True)
        ),
        join="network",
        disagreement=calibration.DISAGREEMENT,
        prevalence=calibration.PREVALENCE,
        trained_on=tuple(sorted(SHARES)),
    )

    def read(bfloat16: bool) -> SliceReadings:
        stored = StoredModel(folder, manifest.model_copy(update={"bfloat16": bfloat16}))
        return read_slices(samples, lung_finder, Classifier(stored, runtime))

    exact = read(bfloat16=False)
    drift = float(np.abs(read(bfloat16=True).probabilities - exact.probabilities)[usable].max())
    band = choose_band(exact)
    chosen = {
        "operating_points": calibration.points_with_doubt(exact.probabilities[usable, 0], validation),
        "default_point": "balanced",
        "study_band": band.band,
        # No drift at all means that this machine has no bfloat16, so nothing was measured.
        "bfloat16": 0 < drift <= BFLOAT16_TOLERANCE,
    }
    facts = {"join": calibrated.method, "join_losses": calibrated.log_losses, "band": asdict(band), "drift": drift}
    return manifest.model_copy(update=chosen), facts | {"validation_slices": int(usable.sum())}
