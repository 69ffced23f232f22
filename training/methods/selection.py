"""Backbone selection: train each backbone with its paper's head, and rank them on validation data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from training.methods.candidates import Candidate, available, candidate_of, new_image, schedule_of
from training.methods.on_cluster import train_ahead
from training.networks import assembly
from training.networks.fitting import Fitted
from training.networks.graphs import Tensor
from training.publishing import publish_network
from training.run import Outcome, Run
from training.splits import Split

MEMBERS = 3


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
    loaded, schedule = available(run, fewest), schedule_of(options)
    if options.cluster:
        train_ahead(run, list(loaded), options.cluster)
    candidates = [candidate_of(run, backbone, network) for backbone, network in loaded.items()]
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


def publish_alone(run: Run, member: Member) -> None:
    image = new_image(run)
    only = member.branch(image)
    network = assembly.assemble(image, [only], only.probabilities, run.corpus.positive)
    publish_network(run, replace(member.outcome, members={member.candidate.name: 1}), network)
