"""EDNC: frozen backbones joined at their features (F), their dense layers (FC) or their outputs (O)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from training.data.feeds import joined
from training.data.splits import Split
from training.engine.fit import Schedule
from training.networks import assembly, heads
from training.recipes.papers.candidates import Candidate, new_image
from training.recipes.papers.joining import join
from training.recipes.papers.publishing import publish_network
from training.recipes.papers.run import Outcome, Results, Run
from training.recipes.papers.selection import Member, publish_alone, selection, weights_of

CANET_LEARNING_RATE = 1e-3
"""RMSprop's default."""


def ednc(run: Run) -> Results:
    run, rounds = selection(run, fewest=2)
    outcomes = []
    for own in rounds:
        outcomes += [
            *own.outcomes,
            _fuse(run, own.members, own.split),
            join(run, "FC-EDNC", own.members, own.split, from_hidden=True),
            join(run, "O-EDNC", own.members, own.split),
            *([_canet(run, own.split)] if run.options.canet else []),
        ]
    return Results(run, outcomes)


def _fuse(run: Run, members: Sequence[Member], split: Split) -> Outcome:
    options, feed = run.options, joined([member.candidate.feed for member in members])
    schedule = Schedule(options.epochs, options.join_learning_rate, options.batch)
    fitted, outcome = run.train("F-EDNC", partial(heads.ednc_head, feed.shape, run.classes), feed, split, schedule)
    outcome = replace(outcome, members=weights_of(run, [member.outcome for member in members]))
    if split is run.splits[0]:
        image = new_image(run)
        branches = [member.branch(image) for member in members]
        fusion = assembly.fused(branches, fitted.network)
        network = assembly.assemble(image, branches, fusion.probabilities, run.corpus.positive, fusion)
        return publish_network(run, outcome, network)
    return outcome


def _canet(run: Run, split: Split) -> Outcome:
    options = run.options
    images = run.images(options.size, options.crop)
    candidate = Candidate("CANet", None, images, partial(heads.canet, images.shape, run.classes))
    schedule = Schedule(options.epochs, CANET_LEARNING_RATE, options.batch, "RMSprop")
    member = Member(candidate, *run.train(candidate.name, candidate.build, images, split, schedule))
    return publish_alone(run, member) if split is run.splits[0] else member.outcome
