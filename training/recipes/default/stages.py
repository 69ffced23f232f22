"""Train the lung finder and the default model's network, each in two stages.

The first stage learns from the masks that the data sets have. It then model-labels the rest, and the second stage
goes on from its weights with everything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import keras

from groundglass.models.runtime import Runtime
from training.data.examples import Example
from training.engine.batches import Draw
from training.engine.fit import Fitted, fit_sampled
from training.networks.compact import classifier_network, finder_network
from training.networks.hub import Tensors
from training.recipes.default import classifier, finder, labelling

STEPS = {"finder-1": 700, "finder-2": 3000, "classifier-1": 1800, "classifier-2": 5600}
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
        lung_teacher = self._fit("finder-1", build, lambda: finder.teacher_sampler(examples))
        with_lungs = cache(lambda: labelling.with_lungs(examples, self._teacher(lung_teacher)))
        lung_finder = self._fit("finder-2", build, lambda: finder.finder_sampler(with_lungs()), lung_teacher)

        build = partial(classifier_network, classifier.SIZE, self.imagenet)
        sampler = partial(classifier.classifier_sampler, size=classifier.SIZE)
        teacher = self._fit("classifier-1", build, lambda: sampler(with_lungs(), classifier.MASKED_SHARES))
        with_opacities = cache(lambda: labelling.with_opacities(with_lungs(), self._teacher(teacher)))
        last = self._fit("classifier-2", build, lambda: sampler(with_opacities(), classifier.SHARES), teacher)
        return lung_finder.load(), last.load()

    def _teacher(self, fitted: Fitted) -> labelling.Teacher:
        return labelling.teacher_of(fitted.load(), self.runtime)

    def _fit(
        self, stage: str, build: Callable[[], keras.Model], sampler: Callable[[], Draw], start: Fitted | None = None
    ) -> Fitted:
        """A finished stage draws nothing, so a resumed run labels nothing for it."""

        def started() -> keras.Model:
            network = build()
            if start:
                network.set_weights(start.load().get_weights())
            return network

        steps, key = max(1, round(STEPS[stage] * self.scale)), start.key if start else self.key
        seed, draw = self.seed + list(STEPS).index(stage), cache(sampler)
        return fit_sampled(stage, started, lambda rng: draw()(rng), key, steps, RATE, seed, self.work)
