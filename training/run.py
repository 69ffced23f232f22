"""One training run: its options, its data, and the outcomes that its report is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import keras
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, prepare
from groundglass.models.conversion import to_openvino
from groundglass.models.openvino_runtime import OpenVinoRuntime
from groundglass.models.runtime import Runtime, choose_runtime
from groundglass.models.store import Store
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings
from training.feeds import Feed, augmented, key_of
from training.networks.fitting import Fitted, History, Lesson, Schedule, apply, fit, predict
from training.options import Options
from training.splits import Split
from training.survey import Corpus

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


@dataclass
class Run:
    options: Options
    settings: Settings
    corpus: Corpus
    splits: list[Split]
    outcomes: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    exported: dict[str, Path] = field(default_factory=dict)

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

    def images(self, size: int, crop: str) -> Feed:
        """Prepared as the app prepares them, and augmented as the options say."""

        def rows(indices: Array, views: Array) -> Array:
            greys = [self.corpus.samples[index].grey() for index in indices]
            boxes = [lungs.crop for lungs in self.finder.find(greys)] if crop == "lungs" else map(Box.whole, greys)
            return np.stack([prepare(grey, box, size) for grey, box in zip(greys, boxes, strict=True)])[..., None]

        key = key_of(self.corpus.digest, size, self.finder.manifest.version if crop == "lungs" else crop)
        plain = self.cached(Feed(key, (size, size, 1), 0, rows), np.uint8)
        return augmented(plain, LIVE_VIEWS if self.options.live else self.options.views, self.options.seed)

    def cached(self, feed: Feed, dtype: type = np.float32) -> Feed:
        if feed.views == LIVE_VIEWS:
            return feed
        return feed.cached(self.options.work / "rows", len(self.corpus.samples), dtype)

    def frozen(self, title: str, images: Feed, network: keras.Model) -> Feed:
        """A frozen network's output, computed once for each view that any split will ask for."""
        compiled: list[Callable[[Array], Array]] = []

        def features(rows: Array) -> Array:
            if not compiled:
                compiled.append(self._compile(network))
            return compiled[0](rows)

        key = key_of(title, self.settings.precision, *network.get_weights())
        feed = self.cached(images.through(key, network.output.shape[1:], features))
        if not self.options.live:
            held_out = np.unique(np.concatenate([part for split in self.splits for part in self.scored(split)]))
            feed.warm(title, held_out, np.unique(np.concatenate([split.train for split in self.splits])))
        return feed

    def fit(self, name: str, build: Callable[[], keras.Model], feed: Feed, split: Split, schedule: Schedule) -> Fitted:
        lesson = Lesson(feed, self.corpus.labels, split.train, split.val, self.options.seed + split.repeat)
        return fit(name, build, lesson, schedule, self.options.work / "networks")

    def train(
        self,
        name: str,
        build: Callable[[], keras.Model],
        feed: Feed,
        split: Split,
        schedule: Schedule,
        on: Array | None = None,
    ) -> tuple[Fitted, Outcome]:
        """Fit on the split's training images, or on `on`, and score all that is held out."""
        fitted = self.fit(name, build, feed, split if on is None else replace(split, train=on), schedule)
        val, test, unseen = self.score(split, lambda indices: predict(fitted.network, feed, indices))
        parameters = sum(int(np.prod(weight.shape)) for weight in fitted.network.trainable_weights)
        return fitted, Outcome(name, split, val, test, unseen, fitted.history, parameters)

    def score(self, split: Split, model: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        val, test, unseen = self.scored(split)
        return model(val), model(test), model(unseen) if len(unseen) else np.zeros((0, self.classes))

    def _compile(self, network: keras.Model) -> Callable[[Array], Array]:
        """On a CPU, OpenVINO runs a frozen backbone several times as fast as TensorFlow."""
        if not isinstance(self.runtime, OpenVinoRuntime):
            return lambda rows: apply(network, rows)
        run = self.runtime.compile(to_openvino(keras.Model(network.input, {"features": network.output})), bfloat16=True)
        return lambda rows: run(rows)["features"]
