"""Read labelled cases with the very functions that the app reads an upload with."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from tqdm import tqdm

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import Manifest
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel
from groundglass.reading.lungs import LungFinder
from groundglass.reading.results import Refused, Result
from groundglass.reading.scoring import Scan, Scorer
from groundglass.reading.study import Examined, StudyReader
from groundglass.reading.verdicts import Demands, choose_rule
from training.data.samples import opened
from training.data.studies import Case
from training.evaluation.metrics import NO_VERDICT, Scored

REFUSED = "refused"
NOTHING_TO_JUDGE = (Reason.NO_LUNG, Reason.NON_INFORMATIVE, Reason.NOT_CHEST_CT)
THREADS = 4


@dataclass(frozen=True)
class Prediction:
    case: Case
    result: Result
    """Without its pictures and outlines."""
    scan: Scan | None

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result.status == "read" else REFUSED

    @property
    def reason(self) -> str | None:
        return self.result.reason if self.result.status == "refused" else None


def reader_of(stored: StoredModel[Manifest], finder: LungFinder, runtime: Runtime) -> StudyReader:
    """For a model that is not yet in a store, at its default operating point."""
    scorer = Scorer(finder, Classifier(stored, runtime), _pool(), THREADS, runtime.batch)
    return StudyReader(scorer, choose_rule(stored.manifest, None, None), Demands())


def examine(case: Case, reader: StudyReader) -> Iterator[Examined]:
    """One for each study in the case. Its slices can be loaded until the next is asked for."""
    try:
        with opened(case.samples) as studies:
            yield from (reader.read(study, study.series) for study in studies)
    except Refusal as refusal:
        yield Examined(Refused.of(case.name, refusal))


def predict(cases: Sequence[Case], reader: StudyReader) -> list[Prediction]:
    predictions = []
    for case in tqdm(cases, "Reading", leave=False, mininterval=1):
        for examined in examine(case, reader):
            result = examined.result
            light = replace(result, key_slices=[], slices=[]) if result.status == "read" else result
            predictions.append(Prediction(case, light, examined.scan))
    return predictions


def patients_of(predictions: Sequence[Prediction]) -> Array:
    return np.array([f"{own.case.sample.source}/{own.case.sample.patient or own.case.name}" for own in predictions])


def scored(predictions: Sequence[Prediction], manifest: Manifest) -> Scored:
    """An indeterminate verdict counts as an error. So does a refusal, with a probability as wrong as can be."""
    classes, rows, calls = manifest.classes, [], []
    labels, certain = np.array([classes.index(own.case.sample.label) for own in predictions]), np.eye(len(classes))
    for label, own in zip(labels, predictions, strict=True):
        verdict = own.verdict
        if own.result.status == "read":
            rows.append(np.array([own.result.probabilities[name] for name in classes]))
        elif manifest.non_informative and own.reason in NOTHING_TO_JUDGE:
            # The app answers a slice with nothing to judge by refusing it, whichever model noticed.
            rows.append(certain[classes.index(verdict := manifest.non_informative)])
        else:
            rows.append((1 - certain[label]) / (len(classes) - 1))
        calls.append(classes.index(verdict) if verdict in classes else NO_VERDICT)
    return Scored(labels, patients_of(predictions), np.array(rows), manifest.positive_index, np.array(calls))


def within_lungs(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Without the slices of a scan that lie beyond its lungs. A patient with no lung in any slice stays."""
    patients = patients_of(predictions)
    read = {patient for patient, own in zip(patients, predictions, strict=True) if own.reason is None}
    return [
        own
        for patient, own in zip(patients, predictions, strict=True)
        if not (own.reason == Reason.NO_LUNG and patient in read)
    ]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS)
