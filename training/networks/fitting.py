"""Fit one network on a feed, so that a killed run loses at most half a minute or an epoch."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from groundglass.arrays import Array
from training.feeds import Feed, key_of
from training.progress import Progress
from training.seeding import seed_keras

SECONDS_BETWEEN_CHECKPOINTS = 30
CHUNK_BYTES = 2**25
History = dict[str, list[float]]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch: int = 16
    optimiser: str = "Adam"
    patience: int | None = None
    """Keep the epoch with the best validation loss and stop this long after it, slowing down halfway."""


@dataclass(frozen=True)
class Lesson:
    """What one network is trained on."""

    feed: Feed
    labels: Array
    train: Array
    val: Array
    seed: int


@dataclass(frozen=True)
class Fitted:
    network: keras.Model
    history: History
    key: str


@cache
def strategy() -> Any:
    return (
        tf.distribute.MirroredStrategy()
        if len(tf.config.list_logical_devices("GPU")) > 1
        else tf.distribute.get_strategy()
    )


def fit(title: str, build: Callable[[], keras.Model], lesson: Lesson, schedule: Schedule, folder: Path) -> Fitted:
    key = key_of(
        title, lesson.feed.key, lesson.feed.views, lesson.labels, lesson.train, lesson.val, lesson.seed, schedule
    )
    seed_keras(lesson.seed)
    with strategy().scope():
        network = build()
        optimiser = getattr(keras.optimizers, schedule.optimiser)(schedule.learning_rate)
        optimiser.build(network.trainable_variables)
        # Many steps a call, as a head's step is shorter than the call. Keras cannot do that on several devices.
        steps = 32 if strategy().num_replicas_in_sync == 1 else 1
        network.compile(optimiser, "sparse_categorical_crossentropy", metrics=["accuracy"], steps_per_execution=steps)
    keeper = _Keeper(network, schedule, folder / f"{key}.npz")
    if not keeper.finished:
        network.fit(
            _dataset(lesson, schedule.batch, len(lesson.train), lambda: _shuffled(lesson, keeper.epochs_done)),
            validation_data=_dataset(lesson, 4 * schedule.batch, len(lesson.val), lambda: (lesson.val, 0 * lesson.val)),
            initial_epoch=keeper.epochs_done,
            epochs=schedule.epochs,
            shuffle=False,
            verbose=0,
            callbacks=[keeper, Progress(title)],
        )
    return Fitted(keras.Model(network.input, network.output), keeper.history, key)


def predict(network: keras.Model, feed: Feed, indices: Array) -> Array:
    return np.concatenate([apply(network, rows) for rows in feed.chunks(indices)])


def apply(network: keras.Model, rows: Array) -> Array:
    return np.asarray(network(rows.astype(np.float32, copy=False), training=False), np.float32)


def _shuffled(lesson: Lesson, epoch: int) -> tuple[Array, Array]:
    order = np.random.default_rng([lesson.seed, epoch]).permutation(lesson.train)
    return order, 1 + (order + epoch) % lesson.feed.views if lesson.feed.views else 0 * order


def _dataset(lesson: Lesson, batch: int, count: int, next_pass: Callable[[], tuple[Array, Array]]) -> Any:
    chunk = batch * max(1, CHUNK_BYTES // (4 * batch * int(np.prod(lesson.feed.shape))) // 4)

    def chunks() -> Iterator[tuple[Array, Array]]:
        indices, views = next_pass()
        for start in range(0, count, chunk):
            part = slice(start, start + chunk)
            yield (
                lesson.feed.rows(indices[part], views[part]).astype(np.float32, copy=False),
                lesson.labels[indices[part]],
            )

    signature = (tf.TensorSpec((None, *lesson.feed.shape)), tf.TensorSpec((None,), tf.int64))
    batches = tf.data.Dataset.from_generator(chunks, output_signature=signature).prefetch(1).rebatch(batch)
    return batches.apply(tf.data.experimental.assert_cardinality(-(-count // batch)))


class _Keeper(keras.callbacks.Callback):
    """Checkpoints, the best epoch and the plateau rules. Keras's own callbacks forget their state in a restart."""

    def __init__(self, network: keras.Model, schedule: Schedule, path: Path) -> None:
        super().__init__()
        self.network, self.schedule, self.path = network, schedule, path
        self.history: History = {}
        self.best: list[Array] = []
        self.finished, self.saved_at = False, time.monotonic()
        if path.exists():
            with np.load(path) as saved:
                self.finished, self.history = json.loads(str(saved["state"]))
                arrays = [saved[f"arr_{i}"] for i in range(len(saved) - 1)]
            for variable, value in zip(self._variables(), arrays, strict=False):
                variable.assign(value)
            self.best = arrays[len(self._variables()) :]

    @property
    def epochs_done(self) -> int:
        return len(self.history.get("loss", []))

    def on_epoch_begin(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self.began = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        for name, value in {**(logs or {}), "seconds": time.monotonic() - self.began}.items():
            self.history.setdefault(name, []).append(float(value))
        if patience := self.schedule.patience:
            stale = epoch - int(np.nan_to_num(self.history["val_loss"], nan=np.inf).argmin())
            if stale == 0:
                self.best = self.network.get_weights()
            elif stale == patience // 2:
                self.network.optimizer.learning_rate = self.network.optimizer.learning_rate * 0.2
            self.network.stop_training = stale >= patience
        if time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            self._save()

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        if self.best:
            self.network.set_weights(self.best)
        self.finished, self.best = True, []
        self._save()

    def _variables(self) -> list[Any]:
        return [*self.network.weights, *([] if self.finished else self.network.optimizer.variables)]

    def _save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial.npz")
        arrays = [*(variable.numpy() for variable in self._variables()), *self.best]
        np.savez(partial, *arrays, state=json.dumps([self.finished, self.history]))
        partial.replace(self.path)
        self.saved_at = time.monotonic()
