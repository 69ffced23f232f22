"""Train a small network on frozen members' outputs. FC-EDNC, O-EDNC and EnsembleDVX differ only in its shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import keras

from groundglass.arrays import Array
from training.data.feeds import Feed, joined
from training.data.splits import Split
from training.engine.fit import Schedule, Trainer
from training.engine.inference import apply
from training.networks import assembly, heads
from training.networks.graphs import graft
from training.recipes.papers.candidates import new_image
from training.recipes.papers.publishing import publish_network
from training.recipes.papers.run import Outcome, Run
from training.recipes.papers.selection import Member, weights_of


@dataclass(frozen=True)
class Join:
    """One way of joining a number of members, to be trained on any split."""

    run: Run
    name: str
    members: int
    from_hidden: bool = False
    """Whether it takes each member's last dense layer, and not its probabilities."""
    hidden: int = 0

    def train(self, members: Sequence[Member], split: Split, on: Array | None = None) -> Outcome:
        """Fit it on the split's training images, or on `on`; and export it, if the split's models are exported."""
        run = self.run
        fitted, outcome = run.train(self._trainer, joined([self._outputs(member) for member in members]), split, on)
        outcome = replace(outcome, members=weights_of(run, [member.outcome for member in members]))
        if not split.exported:
            return outcome
        image = new_image(run)
        branches = [member.branch(image) for member in members]
        inputs = assembly.side_by_side([part.hidden if self.from_hidden else part.probabilities for part in branches])
        network = assembly.assemble(image, branches, graft(fitted.load(), inputs, "join"), run.corpus.positive)
        return publish_network(run, outcome, network)

    @cached_property
    def _trainer(self) -> Trainer:
        options, classes = self.run.options, self.run.classes
        width = self.members * (heads.EDNC_UNITS if self.from_hidden else classes)
        schedule = Schedule(options.join_epochs, options.join_learning_rate, options.batch)
        return self.run.trainer(self.name, partial(heads.joiner, width, classes, self.hidden), schedule)

    def _outputs(self, member: Member) -> Feed:
        feed, load = member.candidate.feed, cache(member.fitted.load)
        if not self.from_hidden:
            return self.run.outputs(feed, member.fitted, lambda rows: apply(load(), rows))
        tap = keras.Model(load().input, load().get_layer(heads.HIDDEN).output)
        return self.run.cached(feed.through(f"{member.fitted.key} hidden", tap.output.shape[1:], partial(apply, tap)))
