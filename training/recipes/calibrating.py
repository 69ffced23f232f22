"""Calibrate a trained classifier and export it. Every choice here is made on cases that it did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from groundglass.arrays import Array
from groundglass.models.consensus import log_odds
from groundglass.models.manifest import Manifest, Member
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel
from groundglass.reading import study_model
from groundglass.reading.lungs import LungFinder
from groundglass.reading.study import StudyReader
from training.data.labels import NEGATIVE, POSITIVE
from training.data.studies import Case
from training.engine import export
from training.errors import TrainingError
from training.evaluation import precision
from training.evaluation.calibration import PREVALENCE, Calibration, balanced_weights, points_with_doubt
from training.evaluation.prediction import Prediction, predict, reader_of
from training.evaluation.study_fit import PAINTED, WHOLE, fit_study_model
from training.networks.compact import MEMBERS
from training.recipes.study_scans import study_scans

DISAGREEMENT = 0.5


@dataclass(frozen=True)
class Exporter:
    finder: LungFinder
    runtime: Runtime
    folder: Path
    seed: int

    def export(
        self, network: keras.Model, slices: Sequence[Case], studies: Sequence[Case], **fields: Any
    ) -> tuple[Manifest, dict[str, Any]]:
        """Writes the network's file. Gives its manifest, with `fields`, and the facts behind the choices.

        With no `studies`, the study model is the one in `fields`.
        """
        raw = self._written(network, Calibration.none(len(MEMBERS)), fields | {"study_points": ()})
        logits, covid, sources = _slice_logits(predict([*slices, *studies], self.reader(raw)), raw)
        weights = balanced_weights(covid, sources)
        calibration = Calibration.fitted(logits, covid, weights)
        points = points_with_doubt(calibration.probabilities(logits), covid, weights)
        manifest = self._written(network, calibration, fields | {"operating_points": points})
        manifest, facts = self._with_study_model(manifest, studies) if studies else (manifest, {})
        drift = self._drift(manifest, studies or slices)
        chosen = {"default_point": points[0].name, "bfloat16": precision.holds(drift)}
        return manifest.model_copy(update=chosen), facts | {"validation_slices": len(covid), "drift": drift}

    def reader(self, manifest: Manifest) -> StudyReader:
        return reader_of(StoredModel(self.folder, manifest), self.finder, self.runtime)

    def _written(self, network: keras.Model, calibration: Calibration, fields: dict[str, Any]) -> Manifest:
        files = export.save_network(calibration.attach(network), self.folder, half=True)
        return Manifest(
            version=export.version_of(files),
            size=network.input.shape[1],
            files=files,
            network=export.NETWORK,
            classes=(POSITIVE, NEGATIVE),
            positive=POSITIVE,
            crop="lungs",
            members=tuple(Member(name=name, weight=round(1 / len(MEMBERS), 4)) for name in MEMBERS),
            join="network",
            disagreement=DISAGREEMENT,
            prevalence=PREVALENCE,
            **fields,
        )

    def _with_study_model(self, manifest: Manifest, studies: Sequence[Case]) -> tuple[Manifest, dict[str, Any]]:
        scans = study_scans(studies, self.reader(manifest), self.seed)
        fit = fit_study_model(scans, manifest)
        kinds, covid = np.array([own.kind for own in scans]), np.array([own.covid == 1 for own in scans])
        real = kinds != PAINTED
        points = points_with_doubt(fit.held_out[real], covid[real], fit.scan_weights[real])
        chosen = {"study_weights": fit.weights, "study_offset": fit.offset, "study_points": points}
        facts = {
            "scans": {str(kind): int(np.sum(kinds == kind)) for kind in np.unique(kinds)},
            "cross_fitted": [
                {"patient": own.patient, "covid": bool(own.covid), "probability": round(float(probability), 3)}
                for own, probability in zip(scans, fit.held_out, strict=True)
                if own.kind == WHOLE
            ],
        }
        return manifest.model_copy(update=chosen), facts

    def _drift(self, manifest: Manifest, cases: Sequence[Case]) -> float | None:
        """The most that a case's probability moves in bfloat16; None where this machine has none."""
        if not self.runtime.has_bfloat16:
            return None
        readers = (self.reader(manifest.model_copy(update={"bfloat16": on})) for on in (False, True))
        results = zip(*([own.result for own in predict(cases, reader)] for reader in readers), strict=True)
        pairs = [(a, b) for a, b in results if a.status == "read" and b.status == "read"]
        return round(max(abs(a.probabilities[POSITIVE] - b.probabilities[POSITIVE]) for a, b in pairs), 4)


def _slice_logits(predictions: Sequence[Prediction], manifest: Manifest) -> tuple[Array, Array, Array]:
    """Slices × members, each slice's label, and its source.

    A negative study gives all its slabs. A positive one does not say which show disease, so it gives the ones that
    stand for it, and only if there is no slice labelled positive.
    """
    read = [(own.case, own.scan) for own in predictions if own.scan]
    has_positives = any(case.sample.label == POSITIVE and len(scan.slices) == 1 for case, scan in read)
    rows = []
    for case, scan in read:
        covid, features = case.sample.label == POSITIVE, study_model.counted_in(scan, manifest).features
        if len(case.samples) == 1 and (len(scan.slices) == 1 or not (covid and has_positives)):
            scores = [score for score, part in zip(features.scores, features.parts, strict=True) if part or not covid]
            rows += [(log_odds(score.members, 0), covid, case.sample.source) for score in scores]
    if len({covid for _, covid, _ in rows}) < 2:
        raise TrainingError("The lung finder found no lung in the validation cases of one class.")
    logits, labels, sources = (np.array(column) for column in zip(*rows, strict=True))
    return logits, labels, sources
