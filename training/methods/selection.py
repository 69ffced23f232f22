"""Backbone selection: train each backbone with its paper's head, and rank them on validation data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import keras
import numpy as np
from tqdm import tqdm

from groundglass.models.openvino_runtime import OpenVinoRuntime
from training.errors import TrainingError, WeightsUnavailable
from training.feeds import Feed, key_of
from training.networks import assembly, heads, table
from training.networks.backbones import load_backbone
from training.networks.fitting import Fitted, Schedule
from training.networks.graphs import Tensor, graft, last_block
from training.publishing import publish_network
from training.run import Outcome, Run
from training.splits import Split

MEMBERS = 3


@dataclass(frozen=True)
class Candidate:
    name: str
    trunk: keras.Model | None
    """The frozen part, from grey levels to a feature map."""
    feed: Feed
    build: Callable[[], keras.Model]


@dataclass(frozen=True)
class Member:
    candidate: Candidate
    fitted: Fitted
    outcome: Outcome

    def branch(self, image: Tensor) -> assembly.Branch:
        return assembly.branch(image, self.candidate.name, self.candidate.trunk, self.fitted.network)


def select(run: Run) -> None:
    """Exports the best three, each as a model of its own."""
    for split, members in rounds(run):
        if split is run.splits[0]:
            for member in members:
                publish_alone(run, member)
            names = ",".join(member.candidate.name for member in members)
            run.notes.append(f"The best on validation data, to pass on: --backbones {names}")


def rounds(run: Run, keep: int | None = MEMBERS, fewest: int = 1) -> Iterator[tuple[Split, list[Member]]]:
    """Each split with its own best members: one split's validation images are another's test images."""
    options = run.options
    candidates = _candidates(run, fewest)
    schedule = Schedule(options.epochs, options.learning_rate, options.batch)
    if options.tune != "none":
        schedule = replace(schedule, patience=options.patience)
    for split in tqdm(run.splits, options.command, unit="split"):
        members: list[Member] = []
        for candidate in candidates:
            members.append(
                Member(candidate, *run.train(candidate.name, candidate.build, candidate.feed, split, schedule))
            )
            run.outcomes.append(members[-1].outcome)
            members = sorted(members, key=lambda member: -run.accuracy(member.outcome))[:keep]
        yield split, sorted(members, key=lambda member: member.candidate.name)


def weights_of(run: Run, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The consensus paper's weights: each member's validation accuracy over the sum."""
    accuracies = np.array([run.accuracy(outcome) for outcome in outcomes]) + 1e-9
    return {outcome.model: float(share) for outcome, share in zip(outcomes, accuracies / accuracies.sum(), strict=True)}


def new_image(run: Run) -> Tensor:
    return keras.Input((run.options.size, run.options.size, 1), name="image")


def publish_alone(run: Run, member: Member) -> None:
    image = new_image(run)
    only = member.branch(image)
    network = assembly.assemble(image, [only], only.probabilities, run.corpus.positive)
    publish_network(run, replace(member.outcome, members={member.candidate.name: 1}), network)


def _candidates(run: Run, fewest: int) -> list[Candidate]:
    """A backbone asked for by name must be had; one from a paper's list may be skipped."""
    options, loaded = run.options, {}
    paper = "ednc" if options.tune == "none" else "dvx"
    for backbone in (
        table.named(options.backbones) if options.backbones else [b for b in table.BACKBONES if paper in b.papers]
    ):
        try:
            keras.utils.set_random_seed(options.seed)
            loaded[backbone] = load_backbone(backbone, options.weights, options.size, options.paper_scaling)
        except WeightsUnavailable as error:
            if options.backbones not in (None, "all"):
                raise
            run.notes.append(f"Skipped {backbone.name}. {error}")
            tqdm.write(run.notes[-1])
    if len(loaded) < fewest:
        raise TrainingError(f"{options.command} needs at least {fewest} backbones with weights, and has {len(loaded)}.")
    if options.weights == "random":
        run.notes.append("The backbones started from random weights, not from ImageNet.")
    return [_candidate(run, backbone, network) for backbone, network in loaded.items()]


def _candidate(run: Run, backbone: table.Backbone, network: keras.Model) -> Candidate:
    images, name, tune = run.images(run.options.size, run.options.crop), backbone.name, run.options.tune
    if tune == "none":
        feed = run.frozen(name, images, keras.Model(network.input, assembly.pooled(network.output)))
        return Candidate(name, network, feed, partial(heads.ednc_head, feed.shape, run.classes))
    # Step 0 is the preprocessing, which is never trained.
    start, image = max(1, last_block(network, backbone.last_block)) if tune == "last-block" else 1, new_image(run)
    trunk = keras.Model(image, graft(network, image, name, slice(start)))
    if tune == "all":
        feed = images.through(key_of(*network.get_weights()), trunk.output.shape[1:], trunk.predict_on_batch)
    else:
        feed = run.frozen(name, images, trunk)
    fast = run.runtime.has_bfloat16 if isinstance(run.runtime, OpenVinoRuntime) else False
    dtype = "mixed_bfloat16" if fast else "float32"
    return Candidate(name, trunk, feed, partial(heads.dvx_head, feed.shape, run.classes, network, start, dtype))
