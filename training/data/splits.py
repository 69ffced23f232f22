"""Divide a corpus by image, as the papers do, and by patient. No exported model trains on a row marked `test`."""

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
BOTH = (BY_PATIENT, BY_IMAGE)
PROTOCOLS = {"both": BOTH, "by-image": (BY_IMAGE,), "by-patient": (BY_PATIENT,)}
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
    exported: bool = False
    """Whether its models go to the store."""


def make_splits(corpus: Corpus, scheme: Scheme, seed: int, protocols: Sequence[str] = BOTH) -> list[Split]:
    """Split by patient, and mark the first such split for export. Split by image over every row, as the papers do.

    With too few patients, the first split by image is exported instead, so those splits leave out the `test` rows.
    """
    usable = np.flatnonzero(~corpus.unseen)
    if scheme.balance:
        usable = _balanced(usable, corpus.labels, np.random.default_rng(seed))
    exporting = BY_PATIENT in protocols
    splits = _repeats(corpus, usable, BY_PATIENT, scheme, seed) if exporting else []
    if BY_IMAGE in protocols:
        if exporting and not splits:
            usable = usable[[corpus.samples[row].split != "test" for row in usable]]
        splits += _repeats(corpus, usable, BY_IMAGE, scheme, seed)
    if not splits:
        too_few = "images" if BY_IMAGE in protocols else "patients"
        raise TrainingError(f"There are too few {too_few} to hold any out. Each class needs at least three.")
    return [replace(splits[0], exported=exporting), *splits[1:]]


def _repeats(corpus: Corpus, rows: Array, protocol: str, scheme: Scheme, seed: int) -> list[Split]:
    """The protocol's splits that have every class to train on, and something in each held-out part."""
    marks, splits = np.array([sample.split for sample in corpus.samples]), []
    for repeat in range(scheme.repeats):
        rng = np.random.default_rng([seed, 0 if scheme.folds else repeat])
        parts = np.full(len(marks), -1)
        for source in np.unique(corpus.sources[rows]):
            own = rows[corpus.sources[rows] == source]
            groups = corpus.patients[own] if protocol == BY_PATIENT else own
            given = marks[own] if protocol == BY_PATIENT else np.full(len(own), "")
            parts[own] = _divide(groups, corpus.labels[own], given, scheme, repeat, rng)
        train, val, test = (np.flatnonzero(parts == part) for part in (TRAIN, VAL, TEST))
        if len(set(corpus.labels[train])) == len(corpus.classes) and len(val) and len(test):
            splits.append(Split(protocol, repeat, train, val, test))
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
