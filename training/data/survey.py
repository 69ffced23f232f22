"""Read every image once before training, and say what is wrong with the data."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from groundglass.arrays import Array
from groundglass.errors import Refusal
from groundglass.models.manifest import INDETERMINATE
from training.data.datasets import class_folders, load_set, sets_in
from training.data.labels import POSITIVE, class_name, mapping_of, require_meaning
from training.data.samples import Sample
from training.data.studies import digest_of, identified, lung_slices
from training.errors import TrainingError

BLOCKS = 10


@dataclass(frozen=True)
class Corpus:
    """The usable images of a run. Everything else refers to them by index."""

    samples: tuple[Sample, ...]
    unseen: Array
    """Whether each image belongs to a site that is only ever scored."""
    classes: tuple[str, ...]
    positive: int
    digest: str
    """Of the pixels, in order."""
    problems: tuple[str, ...]

    @cached_property
    def labels(self) -> Array:
        return np.array([self.classes.index(sample.label) for sample in self.samples])

    @cached_property
    def patients(self) -> Array:
        """A number for each image's patient."""
        return np.unique([f"{sample.source}/{sample.patient}" for sample in self.samples], return_inverse=True)[1]

    @cached_property
    def sources(self) -> Array:
        return np.array([sample.source for sample in self.samples])


def survey(data: Sequence[Path], unseen: Sequence[Path] = (), positive: str | None = None, labels: str = "") -> Corpus:
    """A set whose every row is marked `test` is an unseen site, wherever it was named."""
    unseen_sets = sets_in(unseen)
    sets = [path for path in sets_in(data) if path not in unseen_sets] + unseen_sets
    samples, problems = read_sets(sets, unseen_sets, labels, as_slices=True)
    training = {sample.source for sample in samples if sample.split != "test"}
    classes = sorted({sample.label for sample in samples if sample.split != "test"})
    if len(classes) < 2:
        found = f"Found {len(classes)} outside the rows marked test, which are never trained on: {', '.join(classes)}"
        raise TrainingError("\n".join([*problems, f"Training needs at least two classes. {found}"]))
    if INDETERMINATE in classes:
        raise TrainingError(f"No class may be named {INDETERMINATE}, which is a verdict. Rename it.")
    if not positive:
        require_meaning(classes)
    chosen = class_name(positive) if positive else POSITIVE
    if chosen not in classes and positive:
        raise TrainingError(f"--positive is {positive!r}, but the classes are: {', '.join(classes)}.")
    if chosen not in classes:
        problems.append(f"No class is named {POSITIVE}, so {classes[0]} is the positive one. --positive changes that.")
    for label in sorted({sample.label for sample in samples} - set(classes)):
        problems.append(f"The class {label} has no image to train on and was left out.")
    kept = {sample: digest for sample, digest in samples.items() if sample.label in classes}
    return Corpus(
        tuple(kept),
        np.array([sample.source not in training for sample in kept]),
        tuple(classes),
        classes.index(chosen) if chosen in classes else 0,
        hashlib.sha256("".join(kept.values()).encode()).hexdigest(),
        tuple(problems),
    )


def read_sets(
    sets: Sequence[Path], held_out: Sequence[Path] = (), labels: str = "", as_slices: bool = False
) -> tuple[dict[Sample, str], list[str]]:
    """Each readable, distinct image with the digest of its pixels, and a line for each problem.

    `labels` renames classes. A study stays whole and unread, unless it is wanted `as_slices`.
    """
    names = mapping_of(labels)
    listed: list[Sample] = []
    classes = set()
    for path in sets:
        samples = [replace(s, label=names.get(s.label, s.label)) for s in load_set(path)]
        name = samples[0].source
        name = str(path) if any(sample.source == name for sample in listed) else name
        listed += [replace(s, source=name, split="test" if path in held_out else s.split) for s in samples]
        classes |= {(name, names.get(label, label)) for label in map(class_name, (f.name for f in class_folders(path)))}
    copies: dict[str, list[Sample]] = defaultdict(list)
    problems, left_out = [], Counter[str]()
    for row in tqdm(listed, "Checking images", leave=False, mininterval=1):
        try:
            sample = identified(row)
            if sample.study and not as_slices:
                copies[str(sample.path.resolve())].append(sample)
                continue
            slices, others = lung_slices(sample) if sample.study else ([(sample, digest_of(sample.grey()))], 0)
        except Refusal as refusal:
            problems.append(f"Unreadable, left out: {row.path}. {refusal.message}")
            continue
        left_out[sample.source] += others
        for piece, digest in slices:
            copies[digest].append(piece)
    problems += [
        f"{n} slices of {source} lie beyond the lungs, and were left out." for source, n in (+left_out).items()
    ]
    kept = _distinct(copies, problems)
    filled = {(sample.source, sample.label) for sample in kept}
    for source, label in sorted((classes | {(sample.source, sample.label) for sample in listed}) - filled):
        problems.append(f"The class {label} is empty in {source}.")
    return _with_patients(kept, problems), problems


def _distinct(copies: dict[str, list[Sample]], problems: list[str]) -> dict[Sample, str]:
    """One copy of each image, so that none can sit on both sides of any split. A held-out copy is the one kept."""
    kept = {}
    for digest, same in copies.items():
        same.sort(key=lambda sample: (sample.split != "test", sample.split != "val"))
        names = ", ".join(f"{sample.path}{f' ({sample.split})' if sample.split else ''}" for sample in same)
        if len({sample.label for sample in same}) > 1:
            problems.append(f"Duplicates with different labels, all left out: {names}.")
            continue
        if len(same) > 1:
            across = " across a split" if len({sample.split for sample in same}) > 1 else ""
            problems.append(f"Duplicates{across}, only the first kept: {names}.")
        kept[same[0]] = digest
    return kept


def _with_patients(kept: dict[Sample, str], problems: list[str]) -> dict[Sample, str]:
    """Consecutive files mostly come from one patient, so blocks of them stand in for missing ids."""
    anonymous = defaultdict(list)
    splits = defaultdict(set)
    for sample in kept:
        if sample.patient:
            splits[sample.source, sample.patient].add(sample.split)
        else:
            anonymous[sample.source, sample.label, sample.split].append(sample)
    blocks = {
        sample: f"{split}-{label}-block-{i * BLOCKS // len(group)}"
        for (_, label, split), group in anonymous.items()
        for i, sample in enumerate(group)
    }
    for source in sorted({source for source, _, _ in anonymous}):
        problems.append(f"{source} lacks patient ids, so blocks of consecutive files stand in for patients.")
    for (source, patient), names in splits.items():
        if len(names - {""}) > 1:
            problems.append(f"The patient {patient} of {source} is in several splits: {', '.join(sorted(names))}.")
    return {replace(sample, patient=blocks.get(sample, sample.patient)): digest for sample, digest in kept.items()}
