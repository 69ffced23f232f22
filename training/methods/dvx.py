"""EnsembleDVX: fine-tuned backbones, frozen and stacked, all three and each pair."""

from itertools import combinations

from training.methods.joining import join
from training.methods.selection import rounds
from training.run import Run

STACKER_UNITS = 10


def dvx(run: Run) -> None:
    for split, members in rounds(run, fewest=2):
        # On validation images: on their own training images the members are all but never wrong.
        join(run, "EnsembleDVX", members, split, hidden=STACKER_UNITS, on=split.val)
        for pair in combinations(members, 2) if len(members) > 2 else ():
            name = " + ".join(member.candidate.name for member in pair)
            join(run, name, pair, split, hidden=STACKER_UNITS, on=split.val, publish=False)
