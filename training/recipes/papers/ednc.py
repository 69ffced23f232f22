"""EDNC: frozen backbones joined at their features (F), their dense layers (FC) or their outputs (O)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from tqdm import tqdm

from training.data.feeds import joined
from training.data.splits import Split
from training.engine.fit import Schedule, Trainer
from training.networks import assembly, heads
from training.recipes.papers.candidates import Candidate, new_image
from training.recipes.papers.joining import Join
from training.recipes.papers.publishing import publish_network
from training.recipes.papers.run import Outcome, Results, Run
from training.recipes.papers.selection import Member, on_every_split, publish_alone, selection, weights_of

CANET_LEARNING_RATE = 1e-3
"""RMSprop's default."""


def ednc(run: Run) -> Results:
    run, rounds = selection(run, fewest=2)
    options, count, outcomes = run.options, len(rounds[0].members), []
    schedule = Schedule(options.epochs, options.fusion_learning_rate, options.batch)
    # By the width of the features, as each split has its own members.
    fusers = cache(lambda shape: run.trainer("F-EDNC", partial(heads.ednc_head, shape, run.classes), schedule))
    joins = Join(run, "FC-EDNC", count, from_hidden=True), Join(run, "O-EDNC", count)
    for own in tqdm(rounds, "Ensembles", unit="split"):
        fused = _fuse(run, fusers, own.members, own.split)
        outcomes += [*own.outcomes, fused, *(join.train(own.members, own.split) for join in joins)]
    return Results(run, outcomes + (_canet(run) if options.canet else []))


def _fuse(run: Run, fusers: Callable[[tuple[int, ...]], Trainer], members: Sequence[Member], split: Split) -> Outcome:
    feed = joined([member.candidate.feed for member in members])
    fitted, outcome = run.train(fusers(feed.shape), feed, split)
    outcome = replace(outcome, members=weights_of(run, [member.outcome for member in members]))
    if not split.exported:
        return outcome
    image = new_image(run)
    branches = [member.branch(image) for member in members]
    fusion = assembly.fused(branches, fitted.load())
    network = assembly.assemble(image, branches, fusion.probabilities, run.corpus.positive, fusion)
    return publish_network(run, outcome, network)


def _canet(run: Run) -> list[Outcome]:
    options = run.options
    # No part of it is frozen, so cached views would save nothing.
    images = run.images(options.size, options.crop, live=options.views > 0)
    candidate = Candidate("CANet", None, images, partial(heads.canet, images.shape, run.classes))
    schedule = Schedule(options.epochs, CANET_LEARNING_RATE, options.batch, "RMSprop", keep_best=not options.paper)
    members = on_every_split(run, candidate, schedule)
    return [publish_alone(run, member) if member.outcome.split.exported else member.outcome for member in members]
