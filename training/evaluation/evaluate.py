"""Score a stored model on labelled data, as the app would read it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from groundglass.models.manifest import INDETERMINATE, Manifest
from groundglass.reading import spreadsheet
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.study import StudyReader
from groundglass.settings import Settings
from training.data.datasets import sets_in
from training.data.labels import NON_INFORMATIVE, require_meaning
from training.data.samples import Sample
from training.data.splits import with_splits
from training.data.studies import Case, as_studies
from training.data.survey import read_sets
from training.errors import TrainingError
from training.evaluation.metrics import summarise
from training.evaluation.prediction import REFUSED, Prediction, predict, scored, within_lungs
from training.evaluation.rendering import machine


@dataclass(frozen=True)
class Row:
    """Of predictions.csv."""

    data_set: str
    file: str
    patient: str
    split: str
    label: str
    verdict: str
    probability: float | None = None
    involvement_percent: float | None = None
    coverage: str | None = None
    series_uid: str | None = None
    finding: str = ""


def evaluate(
    data: Sequence[Path], model: str, split: str | None, labels: str, settings: Settings
) -> tuple[dict[str, Any], list[Prediction]]:
    """A report's figures, for each set by slice and by study; and a prediction for each study."""
    reader = Reader(settings, only=model)
    manifest, study_reader = reader.classifiers[model].manifest, reader.study_reader(Choices(model))
    found, problems = read_sets(sets_in(data), labels=labels)
    chosen = [sample for sample in with_splits(list(found)) if sample.split == split] if split else list(found)
    strangers = Counter(sample.label for sample in chosen if sample.label not in manifest.classes)
    warnings = [
        f"{count} rows labelled {label} were left out: the model's classes are {', '.join(manifest.classes)}."
        for label, count in strangers.items()
    ]
    if strangers.total() == len(chosen):
        require_meaning(strangers)
        raise TrainingError("\n".join([*problems, *warnings, "There is nothing to score."]))
    began, protocols, notes, studies = time.monotonic(), {}, [], []
    for source in dict.fromkeys(sample.source for sample in chosen):
        if source in manifest.trained_on and split != "test":
            warnings.append(f"{model} was built with {source}, so figures there are too good. Give --split test.")
        slices, own = _read([sample for sample in chosen if sample.source == source], study_reader, manifest)
        inside = slices if manifest.non_informative else within_lungs(slices)
        if len(inside) < len(slices):
            notes.append(f"{source}: {len(slices) - len(inside)} slices lie beyond the lungs, and were left out.")
        several = any(one.case.sample.study or len(one.case.samples) > 1 for one in own)
        for unit, rows in (("slices", inside), ("studies", own if several else [])):
            if rows:
                protocols[f"{source}, {unit}"] = summarise([scored(rows, manifest)], manifest.classes)
                verdicts = Counter(row.verdict for row in rows)
                counts = f"{verdicts[INDETERMINATE]} indeterminate and {verdicts[REFUSED]} refused"
                notes.append(f"{source}, {unit}: {counts}, which count as errors.")
        studies += own
    images = sum(len(own.scan.slices) if own.scan else 1 for own in studies)
    seconds = round((time.monotonic() - began) / images, 4)
    return {
        "title": f"groundglass-train evaluate: {model}",
        "options": {"data": list(data), "model": model, "version": manifest.version, "split": split},
        "machine": machine(reader.runtime),
        "classes": manifest.classes,
        "positive": manifest.positive,
        "data": dict(sorted(Counter(f"{sample.source}: {sample.label}" for sample in chosen).items())),
        "problems": problems,
        "warnings": warnings,
        "notes": notes,
        "protocols": list(protocols),
        "models": {model: {"protocols": protocols, "seconds_an_image": seconds, "exported_as": model}},
        "mann_whitney": [],
    }, studies


def write_predictions(predictions: Sequence[Prediction], folder: Path) -> Path:
    path = folder / "predictions.csv"
    path.write_bytes(spreadsheet.of_objects(map(_row, predictions), [field.name for field in fields(Row)]))
    return path


def _read(samples: list[Sample], reader: StudyReader, manifest: Manifest) -> tuple[list[Prediction], list[Prediction]]:
    """By slice and by study. A study is read with its slices that have no lung, as it would be uploaded."""
    slices = predict([Case.alone(s) for s in samples if not s.study and s.label in manifest.classes], reader)
    done = {own.case: own for own in slices}
    cases = as_studies([s for s in samples if s.label in (*manifest.classes, NON_INFORMATIVE)], manifest.positive)
    cases = [case for case in cases if case.sample.label in manifest.classes]
    return slices, [done[case] for case in cases if case in done] + predict([c for c in cases if c not in done], reader)


def _row(prediction: Prediction) -> Row:
    sample, result = prediction.case.sample, prediction.result
    known = (sample.source, prediction.case.name, sample.patient, sample.split, sample.label, prediction.verdict)
    if result.status == "refused":
        return Row(*known, finding=result.message)
    probability = result.probabilities[result.positive]
    return Row(*known, probability, result.involvement_percent, result.coverage, result.series.uid, result.summary)
