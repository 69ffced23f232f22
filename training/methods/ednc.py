"""EDNC: frozen backbones joined at their features (F), their dense layers (FC) or their outputs (O)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from training.feeds import joined
from training.methods.candidates import Candidate, new_image
from training.methods.joining import join
from training.methods.selection import Member, publish_alone, rounds, weights_of
from training.networks import assembly, heads
from training.networks.fitting import Schedule
from training.publishing import publish_network
from training.run import Run
from training.splits import Split

CANET_LEARNING_RATE = 1e-3
"""RMSprop's default."""


def ednc(run: Run) -> None:
    for split, members in rounds(run, fewest=2):
        _fuse(run, members, split)
        join(run, "FC-EDNC", members, split, from_hidden=True)
        join(run, "O-EDNC", members, split)
        if run.options.canet:
            _canet(run, split)


def _fuse(run: Run, members: Sequence[Member], split: Split) -> None:
    options, feed = run.options, joined([member.candidate.feed for member in members])
    schedule = Schedule(options.epochs, options.join_learning_rate, options.batch)
    fitted, outcome = run.train("F-EDNC", partial(heads.ednc_head, feed.shape, run.classes), feed, split, schedule)
    run.outcomes.append(replace(outcome, members=weights_of(run, [member.outcome for member in members])))
    if split is run.splits[0]:
        image = new_image(run)
        branches = [member.branch(image) for member in members]
        fusion = assembly.fused(branches, fitted.network)
        network = assembly.assemble(image, branches, fusion.probabilities, run.corpus.positive, fusion)
        publish_network(run, run.outcomes[-1], network)


def _canet(run: Run, split: Split) -> None:
    options = run.options
    images = run.images(options.size, options.crop)
    candidate = Candidate("CANet", None, images, partial(heads.canet, images.shape, run.classes))
    schedule = Schedule(options.epochs, CANET_LEARNING_RATE, options.batch, "RMSprop")
    member = Member(candidate, *run.train(candidate.name, candidate.build, images, split, schedule))
    run.outcomes.append(member.outcome)
    if split is run.splits[0]:
        publish_alone(run, member)
