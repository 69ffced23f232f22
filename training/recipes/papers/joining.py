"""Train a small network on frozen members' outputs. FC-EDNC, O-EDNC and EnsembleDVX differ only in its shape."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import keras

from groundglass.arrays import Array
from training.data.feeds import Feed, joined
from training.data.splits import Split
from training.engine.fit import Schedule
from training.engine.inference import apply
from training.networks import assembly, heads
from training.networks.graphs import graft
from training.recipes.papers.candidates import new_image
from training.recipes.papers.publishing import publish_network
from training.recipes.papers.run import Outcome, Run
from training.recipes.papers.selection import Member, weights_of


def join(
    run: Run,
    name: str,
    members: Sequence[Member],
    split: Split,
    *,
    from_hidden: bool = False,
    hidden: int = 0,
    on: Array | None = None,
    publish: bool = True,
) -> Outcome:
    options = run.options
    feed = joined([_outputs(run, member, from_hidden) for member in members])
    build = partial(heads.joiner, feed.shape[0], run.classes, hidden)
    schedule = Schedule(options.join_epochs, options.join_learning_rate, options.batch)
    fitted, outcome = run.train(name, build, feed, split, schedule, on)
    outcome = replace(outcome, members=weights_of(run, [member.outcome for member in members]))
    if publish and split is run.splits[0]:
        image = new_image(run)
        branches = [member.branch(image) for member in members]
        inputs = assembly.side_by_side([part.hidden if from_hidden else part.probabilities for part in branches])
        network = assembly.assemble(image, branches, graft(fitted.network, inputs, "join"), run.corpus.positive)
        return publish_network(run, outcome, network)
    return outcome


def _outputs(run: Run, member: Member, from_hidden: bool) -> Feed:
    head = member.fitted.network
    tap = keras.Model(head.input, head.get_layer(heads.HIDDEN).output) if from_hidden else head
    return run.cached(
        member.candidate.feed.through(f"{member.fitted.key} {from_hidden}", tap.output.shape[1:], partial(apply, tap))
    )
