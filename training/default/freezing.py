"""Make a trained reader a stored model. Every choice here is made on validation slices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from groundglass.imaging.crop import prepare
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import Manifest, Member
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel
from groundglass.reading.lungs import LungFinder
from training import export, precision
from training.default import calibration
from training.default.networks import MEMBERS
from training.default.reader import SIZE
from training.errors import TrainingError
from training.samples import Sample


def freeze(
    network: keras.Model, samples: Sequence[Sample], finder: LungFinder, runtime: Runtime, folder: Path, **fields: Any
) -> tuple[Manifest, dict[str, Any]]:
    """Writes the network's file. Gives its manifest, with `fields`, and the facts behind the choices."""
    usable, crops = [], []
    for sample in samples:
        [lungs] = finder.find([grey := sample.grey()])
        if sample.label != "no-lung" and not lungs.objection(grey, False):
            usable.append((sample.label, sample.source, f"{sample.source}/{sample.patient}"))
            crops.append(prepare(grey, lungs.crop, SIZE))
    if not usable:
        raise TrainingError("The lung finder found no lung in the validation slices.")
    (labels, sources, patients), images = np.array(usable).T, np.stack(crops)
    validation = calibration.Validation(labels == "covid", sources, patients)
    evidence = keras.Model(network.input, calibration.evidence_of(network)).predict(images[..., None], verbose=0)
    calibrated = calibration.calibrate(evidence, validation)
    files = export.save_network(calibrated.attach(network), folder, half=True)
    weights = zip(MEMBERS, calibrated.member_weights, strict=True)
    manifest = Manifest(
        version=export.version_of(files),
        size=SIZE,
        files=files,
        network=export.NETWORK,
        classes=("covid", "non-covid"),
        positive="covid",
        crop="lungs",
        members=tuple(Member(name=name, weight=round(weight, 4)) for name, weight in weights),
        join="network",
        disagreement=calibration.DISAGREEMENT,
        prevalence=calibration.PREVALENCE,
        **fields,
    )
    stored = StoredModel(folder, manifest)
    classifier = Classifier(stored, runtime)
    exact = np.array([classifier.score(image[None]).probabilities[0, 0] for image in images])
    drift = precision.drift(stored, runtime, images)
    chosen = {
        "operating_points": calibration.points_with_doubt(exact, validation),
        "default_point": "balanced",
        "bfloat16": precision.holds(drift),
    }
    facts = {"join": calibrated.method, "join_losses": calibrated.log_losses, "drift": drift}
    return manifest.model_copy(update=chosen), facts | {"validation_slices": len(usable)}
