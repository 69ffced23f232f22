"""EnsembleDVX: fine-tuned backbones, frozen and stacked, all three and each pair."""

from functools import partial
from itertools import combinations

from training.recipes.papers.joining import join
from training.recipes.papers.run import Results, Run
from training.recipes.papers.selection import selection

STACKER_UNITS = 10


def dvx(run: Run) -> Results:
    run, rounds = selection(run, fewest=2)
    outcomes = []
    for own in rounds:
        # On validation images: on their own training images the members are all but never wrong.
        stack = partial(join, run, split=own.split, hidden=STACKER_UNITS, on=own.split.val)
        outcomes += [*own.outcomes, stack("EnsembleDVX", own.members)]
        for pair in combinations(own.members, 2) if len(own.members) > 2 else ():
            outcomes.append(stack(" + ".join(member.candidate.name for member in pair), pair, publish=False))
    return Results(run, outcomes)
