"""Divide a corpus by image, as the papers do, and by patient. Rows marked `test` are never trained on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from groundglass.arrays import Array
from training.data.feeds import key_of
from training.data.samples import Sample
from training.data.survey import Corpus
from training.errors import TrainingError

BY_IMAGE, BY_PATIENT, UNSEEN_SITE = "by image", "by patient", "unseen site"
PROTOCOLS = (BY_PATIENT, BY_IMAGE)
TRAIN, VAL, TEST = range(3)
SCHEMES = {"ednc": (0.2, 0.2), "dvx": (0.1, 0.2), "consensus": (0.1, 0.1)}
"""Each paper's shares for validation and for test."""
FOLDS = 5
DEALT = ("train", "val", "test", "train", "train")


@dataclass(frozen=True)
class Scheme:
    val: float
    test: float
    repeats: int
    folds: bool = False
    """Cross-validation: the test parts of the repeats do not overlap."""
    balance: bool = False


@dataclass(frozen=True)
class Split:
    protocol: str
    repeat: int
    train: Array
    val: Array
    test: Array


def make_splits(corpus: Corpus, scheme: Scheme, seed: int) -> list[Split]:
    """By patient first, where there are patients enough: the first split's models are the ones exported."""
    usable = np.flatnonzero(~corpus.unseen)
    marks = np.array([sample.split for sample in corpus.samples])
    if scheme.balance:
        usable = _balanced(usable, corpus.labels, np.random.default_rng(seed))
    splits = []
    for protocol in PROTOCOLS:
        rows = usable if protocol == BY_PATIENT else usable[marks[usable] != "test"]
        for repeat in range(scheme.repeats):
            rng = np.random.default_rng([seed, 0 if scheme.folds else repeat])
            parts = np.full(len(marks), -1)
            for source in np.unique(corpus.sources[rows]):
                own = rows[corpus.sources[rows] == source]
                groups = corpus.patients[own] if protocol == BY_PATIENT else own
                given = marks[own] if protocol == BY_PATIENT else np.full(len(own), "")
                parts[own] = _divide(groups, corpus.labels[own], given, scheme, repeat, rng)
            split = Split(protocol, repeat, *(np.flatnonzero(parts == part) for part in (TRAIN, VAL, TEST)))
            if len(set(corpus.labels[split.train])) == len(corpus.classes) and len(split.val) and len(split.test):
                splits.append(split)
    if not splits:
        raise TrainingError("There are too few images to hold any out. Each class needs at least three.")
    return splits


def _balanced(rows: Array, labels: Array, rng: np.random.Generator) -> Array:
    by_class = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    return np.sort(np.concatenate([rng.permutation(own)[: min(map(len, by_class))] for own in by_class]))


def _divide(groups: Array, labels: Array, marks: Array, scheme: Scheme, repeat: int, rng: np.random.Generator) -> Array:
    """One source. Its own test split always holds, and its own validation split for the first repeat."""
    tested = np.isin(groups, groups[marks == "test"])
    parts = np.where(tested, TEST, TRAIN)
    if repeat == 0 and tested.any() and "val" in marks:
        return np.where(np.isin(groups, groups[marks == "val"]) & ~tested, VAL, parts)
    members = defaultdict(list)
    for row in np.flatnonzero(~tested):
        members[groups[row]].append(row)
    strata = defaultdict(list)
    for rows in members.values():
        strata[np.bincount(labels[rows]).argmax()].append(rows)
    for _, stratum in sorted(strata.items()):
        count = len(stratum)
        start, end = (round(count * fold / max(FOLDS, scheme.repeats)) for fold in (repeat, repeat + 1))
        test = 0 if tested.any() else max(1, end - start if scheme.folds else round(count * scheme.test))
        val = max(1, round(count * scheme.val / (1 - scheme.test if tested.any() else 1)))
        if count > test + val:
            order = np.roll(rng.permutation(count), -start if scheme.folds else 0)
            for place, group in enumerate(order[: test + val]):
                parts[stratum[group]] = TEST if place < test else VAL
    return parts


def with_splits(samples: Sequence[Sample]) -> list[Sample]:
    """Rows with no split get their patient's. Patients with none are dealt out class by class, the same each time."""
    given = {(s.source, s.patient): s.split for s in sorted(samples, key=lambda s: s.split == "test") if s.split}
    strata = defaultdict(set)
    for sample in samples:
        strata[sample.source, sample.label].add(sample.patient)
    for (source, _), patients in sorted(strata.items()):
        new = sorted((patient for patient in patients if (source, patient) not in given), key=key_of)
        given |= {(source, patient): split for patient, split in zip(new, cycle(DEALT), strict=False)}
    return [replace(sample, split=sample.split or given[sample.source, sample.patient]) for sample in samples]
