"""Train the lung finder and the default model's network, each in two stages.

The first stage learns from the masks that the data sets have. It then model-labels the rest, and the second stage
goes on from its weights with everything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras

from groundglass.models.runtime import Runtime
from training.data.examples import Example
from training.engine.batches import Draw
from training.engine.fit import Fitted, fit_sampled
from training.networks.compact import classifier_network, finder_network
from training.networks.hub import Tensors
from training.recipes.default import classifier, finder, labelling

STEPS = {"finder-1": 700, "finder-2": 3300, "classifier-1": 1800, "classifier-2": 7000}
RATE = 1e-3


@dataclass(frozen=True)
class Stages:
    imagenet: Tensors | None
    runtime: Runtime
    scale: float
    seed: int
    key: str
    """Names the training data."""
    work: Path

    def networks(self, examples: Sequence[Example]) -> tuple[keras.Model, keras.Model]:
        """The finder and the classifier, with logits as their outputs."""
        build = partial(finder_network, finder.SIZE, self.imagenet)
        first = self._fit("finder-1", build, finder.teacher_sampler(examples))
        examples = labelling.with_lungs(examples, labelling.teacher_of(first.network, self.runtime))
        lung_finder = self._fit("finder-2", build, finder.finder_sampler(examples), first)

        build = partial(classifier_network, classifier.SIZE, self.imagenet)
        sampler = partial(classifier.classifier_sampler, size=classifier.SIZE)
        first = self._fit("classifier-1", build, sampler(examples, classifier.MASKED_SHARES))
        examples = labelling.with_opacities(examples, labelling.teacher_of(first.network, self.runtime))
        last = self._fit("classifier-2", build, sampler(examples, classifier.SHARES), first)
        return lung_finder.network, last.network

    def _fit(self, stage: str, build: Callable[[], keras.Model], draw: Draw, start: Fitted | None = None) -> Fitted:
        def started() -> keras.Model:
            network = build()
            if start:
                network.set_weights(start.network.get_weights())
            return network

        steps, key = max(1, round(STEPS[stage] * self.scale)), start.key if start else self.key
        return fit_sampled(stage, started, draw, key, steps, RATE, self.seed + list(STEPS).index(stage), self.work)
