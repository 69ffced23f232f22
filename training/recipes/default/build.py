"""Rebuild the lung finder and the default model: train, calibrate, export, and only then score."""

import json
from pathlib import Path
from typing import Any

import keras
from keras import layers
from tqdm import tqdm

from groundglass.models.manifest import FinderManifest
from groundglass.models.runtime import choose_runtime
from groundglass.models.store import CARD, DEFAULT, FINDER, StoredModel
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training.data.feeds import key_of
from training.engine import export
from training.evaluation.charts import curves
from training.evaluation.rendering import render
from training.networks.compact import RESNET18
from training.networks.hub import timm_tensors
from training.recipes.calibrating import Exporter
from training.recipes.default import sources
from training.recipes.default.scorecard import scorecard
from training.recipes.default.stages import Stages

DESCRIPTION = "Three compact members on one trunk, with a study model fitted to whole scans"
STUDY_MODEL = {"slab_mm": sources.SLAB_MM, "study_band": (0, 0.2), "study_slabs": 6}
LEAST_LUNG = 0.01
LEAST_CHEST = 0.5


def build(data: Path, out: Path, store: Path, settings: Settings, seed: int, scale: float, score: bool) -> None:
    samples, runtime = sources.samples_in(data), choose_runtime(settings)
    training, validation = ([sample for sample in samples if sample.split == split] for split in ("train", "val"))
    key = key_of([(sample.source, sample.path.name, sample.label) for sample in training])
    stages = Stages(timm_tensors(RESNET18, None), runtime, scale, seed, key, out / "work")
    examples = sources.load_examples(training)
    finder_network, network = stages.networks(examples)

    # Staged together, so that a store never pairs a new finder with a model calibrated behind the old one.
    with export.staged(store / FINDER) as finder_folder, export.staged(store / DEFAULT) as folder:
        finder = LungFinder(_export_finder(finder_network, finder_folder), runtime)
        exporter, used = Exporter(finder, runtime, folder, seed), (*sources.SLICE_SETS, sources.STUDIES)
        slices, studies = sources.slice_cases(validation), sources.study_cases(validation)
        fields: dict[str, Any] = {"description": DESCRIPTION, "trained_on": tuple(sorted(used)), **STUDY_MODEL}
        manifest, facts = exporter.export(network, slices, studies, **fields)
        facts["scores"] = scores = scorecard(data, samples, exporter.reader(manifest)) if score else None
        card = render("default-card.md", manifest=manifest, images=len(examples), **facts)
        drawn = {name: group for name, group in (scores["slices"] if scores else {}).items() if group["roc"]}
        export.describe(folder, manifest, card, curves({"protocols": drawn}) if drawn else None)
    (out / "report.json").write_text(json.dumps(facts, indent=1) + "\n", "utf-8")
    tqdm.write(f"Exported {store / FINDER} and {store / DEFAULT}. The figures are in {store / DEFAULT / CARD}.")


def _export_finder(network: keras.Model, folder: Path) -> StoredModel[FinderManifest]:
    outputs = {
        name: layers.Activation("sigmoid" if name == "outlines" else "softmax")(logits)
        for name, logits in network.output.items()
    }
    files = export.save_network(keras.Model(network.input, outputs), folder, half=True)
    manifest = FinderManifest(
        version=export.version_of(files),
        description="Outlines lungs and opacities, and tells an axial chest CT from other pictures",
        size=network.input.shape[1],
        files=files,
        network=export.NETWORK,
        least_lung=LEAST_LUNG,
        least_chest=LEAST_CHEST,
    )
    export.describe(folder, manifest, render("finder-card.md", manifest=manifest))
    return StoredModel(folder, manifest)
