"""One training run: its options and data, and the outcomes that its report is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

import keras
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, prepare
from groundglass.models.openvino_runtime import OpenVinoRuntime
from groundglass.models.runtime import Runtime, choose_runtime
from groundglass.models.store import Store
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training.data.feeds import Feed, augmented, key_of
from training.data.splits import Split
from training.data.survey import Corpus
from training.engine.batches import from_feed
from training.engine.checkpoint import History
from training.engine.fit import Fitted, Schedule, Trainer
from training.engine.inference import compiled
from training.recipes.papers.options import Options

LIVE_VIEWS = 2**20


@dataclass(frozen=True)
class Outcome:
    """One model, trained on one split. Probabilities are images × classes."""

    model: str
    split: Split
    val: Array
    test: Array
    unseen: Array
    history: History = field(default_factory=dict)
    parameters: int | None = None
    """Trainable ones."""
    members: dict[str, float] = field(default_factory=dict)
    """Each member's weight."""
    seconds: tuple[float, float] | None = None
    """To train, and to score one image, for a model with no epochs."""
    exported: Path | None = None


@dataclass(frozen=True)
class Run:
    options: Options
    settings: Settings
    corpus: Corpus
    splits: list[Split]
    notes: tuple[str, ...] = ()
    """For the report and the exported models' cards."""

    def noting(self, *notes: str) -> "Run":
        return replace(self, notes=(*self.notes, *notes))

    @cached_property
    def runtime(self) -> Runtime:
        return choose_runtime(self.settings)

    @cached_property
    def finder(self) -> LungFinder:
        return LungFinder(Store(self.settings.model_store).finder(), self.runtime)

    @property
    def classes(self) -> int:
        return len(self.corpus.classes)

    def scored(self, split: Split) -> tuple[Array, Array, Array]:
        """The indices behind an outcome's `val`, `test` and `unseen`."""
        return split.val, split.test, np.flatnonzero(self.corpus.unseen)

    def accuracy(self, outcome: Outcome) -> float:
        """On validation data: all that choices and weights may rest on."""
        return float(np.mean(outcome.val.argmax(axis=1) == self.corpus.labels[outcome.split.val]))

    def images(self, size: int, crop: str, live: bool = False) -> Feed:
        """Prepared as the app prepares them, and augmented as the options say, or else `live`: afresh every epoch."""

        def rows(indices: Array, views: Array) -> Array:
            greys = [self.corpus.samples[index].grey() for index in indices]
            boxes = [lungs.crop for lungs in self.finder.find(greys)] if crop == "lungs" else map(Box.whole, greys)
            return np.stack([prepare(grey, box, size) for grey, box in zip(greys, boxes, strict=True)])[..., None]

        key = key_of(self.corpus.digest, size, self.finder.manifest.version if crop == "lungs" else crop)
        plain = self.cached(Feed(key, (size, size, 1), 0, rows), np.uint8)
        return augmented(plain, LIVE_VIEWS if live or self.options.live else self.options.views, self.options.seed)

    def cached(self, feed: Feed, dtype: type = np.float32) -> Feed:
        if feed.views == LIVE_VIEWS:
            return feed
        return feed.cached(self.options.work / "rows", len(self.corpus.samples), dtype)

    def frozen(self, title: str, images: Feed, network: keras.Model) -> Feed:
        """A frozen network's output, computed once for each view that any split will ask for."""
        ready = cache(partial(compiled, network, self.runtime))
        key = key_of(title, self.settings.precision, *network.get_weights())
        feed = self.cached(images.through(key, network.output.shape[1:], lambda rows: ready()(rows)))
        if not self.options.live:
            held_out = np.unique(np.concatenate([part for split in self.splits for part in self.scored(split)]))
            feed.warm(title, held_out, np.unique(np.concatenate([split.train for split in self.splits])))
        return feed

    def trainer(self, name: str, build: Callable[[], keras.Model], schedule: Schedule) -> Trainer:
        bfloat16 = isinstance(self.runtime, OpenVinoRuntime) and self.runtime.has_bfloat16
        return Trainer(name, build, schedule, self.options.work / "networks", bfloat16)

    def train(self, trainer: Trainer, feed: Feed, split: Split, on: Array | None = None) -> tuple[Fitted, Outcome]:
        """Fit on the split's training images, or on `on`, and score all that is held out."""
        labels, seed = self.corpus.labels, self.options.seed + split.repeat
        training = from_feed(feed, labels, split.train if on is None else on, seed)
        fitted = trainer.fit(training, from_feed(feed, labels, split.val), seed)
        val, test, unseen = self.score(split, self.outputs(feed, fitted, partial(trainer.apply, fitted)).plain)
        parameters = sum(int(np.prod(weight.shape)) for weight in trainer.steps.network.trainable_weights)
        return fitted, Outcome(trainer.title, split, val, test, unseen, fitted.history, parameters)

    def outputs(self, feed: Feed, fitted: Fitted, network: Callable[[Array], Array]) -> Feed:
        """A fitted network's probabilities, each computed once."""
        return self.cached(feed.through(fitted.key, (self.classes,), network))

    def score(self, split: Split, model: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        val, test, unseen = self.scored(split)
        return model(val), model(test), model(unseen) if len(unseen) else np.zeros((0, self.classes))


@dataclass(frozen=True)
class Results:
    """What a method gives: the run as it was carried out, and every model's outcome on every split."""

    run: Run
    outcomes: list[Outcome]
