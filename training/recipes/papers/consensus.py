"""The weighted consensus, of five classical members, of backbones trained here, or of stored networks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from tqdm import tqdm

from groundglass.arrays import Array
from groundglass.models import classical
from groundglass.models.consensus import vote
from groundglass.models.hdf5 import open_network
from groundglass.models.store import Store
from training.data.feeds import Feed, key_of
from training.data.splits import Split
from training.errors import TrainingError
from training.networks import assembly
from training.networks.graphs import graft_outputs
from training.recipes.papers.candidates import new_image
from training.recipes.papers.publishing import publish_classical, publish_network
from training.recipes.papers.run import Outcome, Results, Run
from training.recipes.papers.selection import selection, weights_of

NAME = "Consensus"
CLASSICAL_SIZE = 150
KERNEL_IMAGES = 4000


def _svm(rows: Array, rarest: int, seed: int) -> Any:
    """An RBF SVM. libsvm takes minutes over 22,500 pixels, pair by pair; this kernel map is one matrix product.

    It is exact while every training image is in the map.
    """
    gamma = 1 / (rows.shape[1] * float(rows.var()) or 1)
    kernel = Nystroem(gamma=gamma, n_components=min(len(rows), KERNEL_IMAGES), random_state=seed)
    # Unshuffled folds would follow the files' order, and fit the probabilities to a harder task than the SVM's.
    folds = StratifiedKFold(min(3, rarest), shuffle=True, random_state=seed)
    return make_pipeline(kernel, CalibratedClassifierCV(SVC(kernel="linear"), cv=folds, ensemble=False))


CLASSICAL: dict[str, Callable[[Array, int, int], Any]] = {
    "logistic-regression": lambda rows, rarest, seed: LogisticRegression(max_iter=300),
    "svm": _svm,
    "nearest-neighbours": lambda rows, rarest, seed: KNeighborsClassifier(min(5, rarest), algorithm="brute"),
    "decision-tree": lambda rows, rarest, seed: DecisionTreeClassifier(random_state=seed),
    "random-forest": lambda rows, rarest, seed: RandomForestClassifier(random_state=seed, n_jobs=-1),
}
"""From the training rows, the size of their smallest class and a seed."""


def consensus(run: Run) -> Results:
    if run.options.members and run.options.backbones:
        raise TrainingError("Give --members or --backbones, not both.")
    return (_of_stored if run.options.members else _of_backbones if run.options.backbones else _of_classical)(run)


def _vote(run: Run, members: Sequence[Outcome]) -> Outcome:
    weights = weights_of(run, members)
    parts = (np.stack([getattr(member, part) for member in members], axis=1) for part in ("val", "test", "unseen"))
    val, test, unseen = (vote(part, np.array(list(weights.values())), run.corpus.positive) for part in parts)
    timed = [member.seconds for member in members if member.seconds]
    seconds = (sum(t[0] for t in timed), sum(t[1] for t in timed)) if timed else None
    return Outcome(NAME, members[0].split, val, test, unseen, members=weights, seconds=seconds)


def _of_backbones(run: Run) -> Results:
    run, rounds = selection(run, keep=None, fewest=2)
    outcomes = []
    for own in rounds:
        outcome = _vote(run, [member.outcome for member in own.members])
        if own.split.exported:
            image = new_image(run)
            network = assembly.assemble(image, [m.branch(image) for m in own.members], None, run.corpus.positive)
            outcome = publish_network(run, outcome, network)
        outcomes += [*own.outcomes, outcome]
    return Results(run, outcomes)


def _of_classical(run: Run) -> Results:
    run, outcomes = replace(run, options=replace(run.options, size=CLASSICAL_SIZE)), []
    feed = run.images(CLASSICAL_SIZE, run.options.crop).through("flat", (CLASSICAL_SIZE**2,), classical.flatten)
    for split in tqdm(run.splits, NAME, unit="split"):
        trained = [_classical_member(run, name, feed, split) for name in tqdm(CLASSICAL, "Members", leave=False)]
        members, paths = zip(*trained, strict=True)
        outcome = _vote(run, members)
        outcomes += [*members, publish_classical(run, outcome, paths) if split.exported else outcome]
    return Results(run, outcomes)


def _classical_member(run: Run, name: str, feed: Feed, split: Split) -> tuple[Outcome, Path]:
    labels, seed = run.corpus.labels[split.train], run.options.seed + split.repeat
    path = run.options.work / "classical" / f"{key_of(name, feed.key, split.train, labels, seed)}.skops"
    if not path.exists():
        if (rarest := int(np.bincount(labels).min())) < 2:
            raise TrainingError("The classical members need at least two training images of each class.")
        rows, began = feed.plain(split.train), time.monotonic()
        estimator = CLASSICAL[name](rows, rarest, seed).fit(rows, labels)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".seconds").write_text(str(time.monotonic() - began))
        skops.io.dump(estimator, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    estimator, began = skops.io.load(path, trusted=classical.TRUSTED), time.monotonic()
    val, test, unseen = run.score(split, lambda indices: estimator.predict_proba(feed.plain(indices)))
    seconds = (
        float(path.with_suffix(".seconds").read_text()),
        (time.monotonic() - began) / (len(val) + len(test) + len(unseen)),
    )
    return Outcome(name, split, val, test, unseen, seconds=seconds), path


def _of_stored(run: Run) -> Results:
    """The members are taken as they are; only their weights are learned."""
    store = Store(run.settings.model_store)
    stored = [store.model(name.strip()) for name in dict.fromkeys(str(run.options.members).split(","))]
    first = stored[0].manifest
    for model in stored:
        manifest = model.manifest
        if manifest.join != "network" or (manifest.classes, manifest.size, manifest.crop) != (
            run.corpus.classes,
            first.size,
            first.crop,
        ):
            raise TrainingError(
                f"{model.name} cannot be a member: members are networks with probabilities of their own, "
                f"the classes {', '.join(run.corpus.classes)}, and one size and crop."
            )
        if shared := set(manifest.trained_on) & set(run.corpus.sources):
            run = run.noting(
                f"{model.name} was trained on {', '.join(sorted(shared))}, so its figures there may be too good."
            )
    run, outcomes = replace(run, options=replace(run.options, size=first.size, crop=first.crop)), []
    image, images = new_image(run), run.images(first.size, first.crop)
    networks = (open_network(model.folder / str(model.manifest.network)) for model in stored)
    outputs = [graft_outputs(network, image, f"member{i}") for i, network in enumerate(networks)]
    feeds = [
        run.frozen(m.name, images, keras.Model(image, own["probabilities"]))
        for m, own in zip(stored, outputs, strict=True)
    ]
    for split in run.splits:
        members = [
            Outcome(model.name, split, *run.score(split, feed.plain)) for model, feed in zip(stored, feeds, strict=True)
        ]
        outcome = _vote(run, members)
        if split.exported:
            named = {"members": assembly.stacked([own["probabilities"] for own in outputs])}
            if maps := [own["activation"] for own in outputs if "activation" in own]:
                named["activation"] = assembly.summed(maps)
            outcome = publish_network(run, outcome, keras.Model(image, named))
        outcomes += [*members, outcome]
    return Results(run, outcomes)
