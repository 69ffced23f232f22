"""EnsembleDVX: fine-tuned backbones, frozen and stacked, all three and each pair."""

from dataclasses import replace
from itertools import combinations

from tqdm import tqdm

from training.recipes.papers.joining import Join
from training.recipes.papers.run import Results, Run
from training.recipes.papers.selection import selection

STACKER_UNITS = 10


def dvx(run: Run) -> Results:
    run, rounds = selection(run, fewest=2)
    count, outcomes = len(rounds[0].members), []
    stack, pairs = Join(run, "EnsembleDVX", count, hidden=STACKER_UNITS), Join(run, "Pair", 2, hidden=STACKER_UNITS)
    for own in tqdm(rounds, "Stacks", unit="split"):
        # On validation images: on their own training images the members are all but never wrong.
        outcomes += [*own.outcomes, stack.train(own.members, own.split, on=own.split.val)]
        for pair in combinations(own.members, 2) if count > 2 else ():
            outcome = pairs.train(pair, replace(own.split, exported=False), on=own.split.val)
            outcomes.append(replace(outcome, model=" + ".join(member.candidate.name for member in pair)))
    return Results(run, outcomes)
