"""Backbone selection: train each backbone with its paper's head, and rank them on validation data."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from training.data.splits import Split
from training.engine.fit import Fitted, Schedule
from training.networks import assembly
from training.networks.graphs import Tensor
from training.recipes.papers.candidates import Candidate, available, candidate_of, new_image, schedule_of
from training.recipes.papers.on_cluster import train_ahead
from training.recipes.papers.publishing import publish_network
from training.recipes.papers.run import Outcome, Results, Run

MEMBERS = 3


@dataclass(frozen=True)
class Member:
    candidate: Candidate
    fitted: Fitted
    outcome: Outcome

    def branch(self, image: Tensor) -> assembly.Branch:
        return assembly.branch(image, self.candidate.name, self.candidate.trunk, self.fitted.load())


@dataclass(frozen=True)
class Round:
    """One split, with every backbone's outcome and the best as members."""

    split: Split
    outcomes: list[Outcome]
    members: list[Member]


def select(run: Run) -> Results:
    """Exports the best three, each as a model of its own."""
    run, rounds = selection(run)
    outcomes = []
    for own in rounds:
        published = {m.candidate.name: publish_alone(run, m) for m in own.members if own.split.exported}
        outcomes += [published.get(outcome.model, outcome) for outcome in own.outcomes]
    best = ",".join(member.candidate.name for member in rounds[0].members)
    return Results(run.noting(f"The best on validation data, to pass on: --backbones {best}"), outcomes)


def selection(run: Run, keep: int | None = MEMBERS, fewest: int = 1) -> tuple[Run, list[Round]]:
    """Each split has its own best members: one split's validation images are another's test images."""
    run, loaded = available(run, fewest)
    if run.options.cluster:
        train_ahead(run, list(loaded), run.options.cluster)
    schedule, rounds = schedule_of(run.options), []
    trained = [on_every_split(run, candidate_of(run, *backbone), schedule) for backbone in loaded.items()]
    for split, members in zip(run.splits, zip(*trained, strict=True), strict=True):
        best = sorted(members, key=lambda member: -run.accuracy(member.outcome))[:keep]
        rounds.append(Round(split, [m.outcome for m in members], sorted(best, key=lambda m: m.candidate.name)))
    return run, rounds


def on_every_split(run: Run, candidate: Candidate, schedule: Schedule) -> list[Member]:
    """Train one candidate on each split in turn, so that only one is ever traced and in memory."""
    trainer, members = run.trainer(candidate.name, candidate.build, schedule), []
    for split in tqdm(run.splits, candidate.name, unit="split"):
        members.append(Member(candidate, *run.train(trainer, candidate.feed, split)))
        # A network's layers refer to each other, and Python looks for such garbage by count and not by size.
        gc.collect()
    del trainer
    gc.collect()
    return members


def weights_of(run: Run, outcomes: Sequence[Outcome]) -> dict[str, float]:
    """The consensus paper's weights: each member's validation accuracy over the sum."""
    accuracies = np.array([run.accuracy(outcome) for outcome in outcomes]) + 1e-9
    return {outcome.model: float(share) for outcome, share in zip(outcomes, accuracies / accuracies.sum(), strict=True)}


def publish_alone(run: Run, member: Member) -> Outcome:
    image = new_image(run)
    only = member.branch(image)
    network = assembly.assemble(image, [only], only.probabilities, run.corpus.positive)
    published = publish_network(run, replace(member.outcome, members={member.candidate.name: 1}), network)
    return replace(published, members={})
