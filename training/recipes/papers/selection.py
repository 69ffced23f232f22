"""Backbone selection: train each backbone with its paper's head, and rank them on validation data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from training.data.splits import Split
from training.engine.fit import Fitted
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
        return assembly.branch(image, self.candidate.name, self.candidate.trunk, self.fitted.network)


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
        first = own.split is run.splits[0]
        published = {m.candidate.name: publish_alone(run, m) for m in own.members if first}
        outcomes += [published.get(outcome.model, outcome) for outcome in own.outcomes]
    best = ",".join(sorted(outcome.model for outcome in outcomes if outcome.exported))
    return Results(run.noting(f"The best on validation data, to pass on: --backbones {best}"), outcomes)


def selection(run: Run, keep: int | None = MEMBERS, fewest: int = 1) -> tuple[Run, Iterator[Round]]:
    """Each split has its own best members: one split's validation images are another's test images."""
    run, loaded = available(run, fewest)
    if run.options.cluster:
        train_ahead(run, list(loaded), run.options.cluster)
    candidates = [candidate_of(run, backbone, network) for backbone, network in loaded.items()]
    return run, (_round(run, candidates, split, keep) for split in tqdm(run.splits, run.options.command, unit="split"))


def _round(run: Run, candidates: Sequence[Candidate], split: Split, keep: int | None) -> Round:
    outcomes, members, schedule = [], list[Member](), schedule_of(run.options)
    for candidate in candidates:
        member = Member(candidate, *run.train(candidate.name, candidate.build, candidate.feed, split, schedule))
        outcomes.append(member.outcome)
        members = sorted([*members, member], key=lambda member: -run.accuracy(member.outcome))[:keep]
    return Round(split, outcomes, sorted(members, key=lambda member: member.candidate.name))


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
