"""The finished default model's figures on the test splits and on the development data. Nothing is chosen here."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundglass.arrays import Array
from groundglass.models.manifest import INDETERMINATE
from groundglass.reading.study import StudyReader
from groundglass.statistics import Share
from training.data.datasets import load_set
from training.data.examples import masks_at
from training.data.labels import NEGATIVE, POSITIVE
from training.data.samples import Sample
from training.data.studies import Case
from training.evaluation.metrics import bootstrap, curve_points, measures, share
from training.evaluation.prediction import REFUSED, Prediction, examine, predict, scored, within_lungs
from training.recipes.default import sources

DEVELOPMENT = "mosmed"


def scorecard(data: Path, samples: Sequence[Sample], reader: StudyReader) -> dict[str, Any]:
    held_out = [sample for sample in samples if sample.split == "test"]
    studies, slices = sources.study_cases(held_out), predict(sources.slice_cases(held_out), reader)
    names = dict.fromkeys(own.case.sample.source for own in slices)
    groups = {name: [own for own in slices if own.case.sample.source == name] for name in names}
    left_out = {name: len(group) - len(_judged(name, group)) for name, group in groups.items()}
    groups = {name: _judged(name, group) for name, group in groups.items()}
    if (folder := sources.folder_of(data, DEVELOPMENT)).exists():
        site = predict(sources.slice_cases(load_set(folder)), reader)
        plain = [own for own in site if own.case.sample.grade != "CT-1"]
        groups = {"mosmed, CT-0 against CT-2 and above": plain, "mosmed, CT-0 against all": site, **groups}
    masked = [case for case in studies if case.sample.lung_mask]
    return {
        "studies": _study_figures(predict(studies, reader)),
        "slices": {name: slice_figures(group, reader) for name, group in groups.items() if group},
        "left_out": {name: count for name, count in left_out.items() if count},
        "masks": [mask_figures(case, reader) for case in masked],
    }


def _judged(source: str, group: list[Prediction]) -> list[Prediction]:
    """Whole scans have slices with no lung, and tcga-luad's slices were drawn from anywhere in theirs."""
    if source == "tcga-luad":
        return [own for own in group if own.reason != "no-lung"]
    return within_lungs(group) if source in sources.VOLUMES else group


def _study_figures(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """Counts with Wilson intervals, since a bootstrap of a few studies that are all right would have no width."""
    counts = {}
    for label in (POSITIVE, NEGATIVE):
        verdicts = Counter(own.verdict for own in predictions if own.case.sample.label == label)
        shares = {name: Share(verdicts[name], verdicts.total()) for name in (POSITIVE, INDETERMINATE, NEGATIVE)}
        counts[label] = {name: [own.hits, own.of, *own.interval] for name, own in shares.items() if own.of}
    each = [
        {"patient": own.case.sample.patient, "label": own.case.sample.label, "verdict": own.verdict}
        | {"probability": own.result.probabilities[POSITIVE] if own.result.status == "read" else None}
        for own in predictions
    ]
    return {"counts": counts, "each": each}


def slice_figures(predictions: Sequence[Prediction], reader: StudyReader) -> dict[str, Any]:
    rows = scored(predictions, reader.scorer.classifier.manifest)
    covid, verdicts = rows.labels == rows.positive, np.array([own.verdict for own in predictions])

    def measure(weights: Array) -> dict[str, Array]:
        return measures(rows, weights) | {
            "false_alarms": share(weights, verdicts == POSITIVE, ~covid),
            "misses": share(weights, verdicts == NEGATIVE, covid),
            "indeterminate": share(weights, verdicts == INDETERMINATE),
            "refused": share(weights, verdicts == REFUSED),
        }

    counts = {"slices": len(covid), "patients": len(set(rows.patients))}
    return curve_points(covid, rows.probabilities[:, rows.positive]) | counts | bootstrap(rows.patients, measure)


def mask_figures(case: Case, reader: StudyReader) -> dict[str, Any]:
    """The masks that the app draws on a whole scan, against the data set's."""
    figures: dict[str, Any] = {"patient": case.sample.patient}
    for examined in examine(case, reader):
        if examined.volume is None:
            return figures
        shape = examined.volume.slices[0].grey().shape
        drawn = np.stack(
            [own.masks.drawn() if own.masks else np.zeros((2, *shape), np.uint8) for own in examined.slices]
        )
        by_file = {sample.path.name: sample for sample in case.samples}
        for layer, part in enumerate(("lung", "opacity")):
            if getattr(case.sample, f"{part}_mask"):
                own = [by_file[item.slice.file] for item in examined.slices] if len(by_file) > 1 else case.samples
                truth = np.concatenate([masks_at(getattr(sample, f"{part}_mask"), examined.volume) for sample in own])
                found = drawn[:, layer] > 0
                figures[f"{part}_dice"] = round(2 * np.sum(found & truth) / max(1, found.sum() + truth.sum()), 3)
                figures[f"{part}_volume_error"] = round(found.sum() / max(1, truth.sum()) - 1, 3)
                if part == "lung" and len(by_file) == 1:
                    base = np.flatnonzero(truth.any(axis=(1, 2)))[-1]
                    figures["slices_below_base"] = sum(item.masks is not None for item in examined.slices[base + 1 :])
    return figures
