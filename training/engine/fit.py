"""The one fit loop. A run that is given the same data and schedule again goes on from its checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from keras import tree

from training.data.feeds import key_of
from training.engine.batches import Draw, TrainingData, from_sampler
from training.engine.checkpoint import Checkpoint, History
from training.engine.losses import LOSSES
from training.engine.optimisers import warm_cosine
from training.engine.progress import Progress
from training.engine.seeding import seed_keras

BATCH = 16
STEPS_AN_EPOCH = 100
"""For a sampler, which has no epochs of its own."""


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch: int = BATCH
    optimiser: str = "Adam"
    patience: int | None = None
    """Keep the epoch with the best validation loss and stop this long after it, slowing down halfway."""
    cosine_steps: int | None = None
    """Instead of `optimiser` at one rate: warm up to the rate, and fall away over this many steps."""


@dataclass(frozen=True)
class Fitted:
    network: keras.Model
    history: History
    key: str


@cache
def strategy() -> Any:
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()


def fit(
    title: str,
    build: Callable[[], keras.Model],
    training: TrainingData,
    validation: TrainingData | None,
    schedule: Schedule,
    seed: int,
    folder: Path,
) -> Fitted:
    """A network with one output is a classifier that gives probabilities. Named outputs have the losses in LOSSES."""
    key = key_of(title, training.key, validation and validation.key, seed, schedule)
    seed_keras(seed)
    with strategy().scope():
        network = _compiled(build(), schedule)
    checkpoint = Checkpoint(network, schedule.patience, folder / f"{key}.npz")
    if not checkpoint.finished:
        network.fit(
            _dataset(training, schedule.batch, lambda: checkpoint.epochs_done),
            validation_data=validation and _dataset(validation, 4 * schedule.batch, int),
            initial_epoch=checkpoint.epochs_done,
            epochs=schedule.epochs,
            shuffle=False,
            verbose=0,
            callbacks=[checkpoint, Progress(title), _LastStep(schedule.cosine_steps)],
        )
    return Fitted(keras.Model(network.input, network.output), checkpoint.history, key)


def fit_sampled(
    title: str, build: Callable[[], keras.Model], draw: Draw, key: str, steps: int, rate: float, seed: int, folder: Path
) -> Fitted:
    """Fit for a number of steps in mixed precision, and give the network in float32. `key` names `draw` and `build`."""

    def mixed() -> keras.Model:
        keras.config.set_dtype_policy("mixed_bfloat16")
        try:
            return build()
        finally:
            keras.config.set_dtype_policy("float32")

    training = from_sampler(key, draw, STEPS_AN_EPOCH * BATCH, seed)
    schedule = Schedule(-(-steps // STEPS_AN_EPOCH), rate, cosine_steps=steps)
    fitted, network = fit(title, mixed, training, None, schedule, seed, folder), build()
    network.set_weights(fitted.network.get_weights())
    return Fitted(network, fitted.history, fitted.key)


def _compiled(network: keras.Model, schedule: Schedule) -> keras.Model:
    if schedule.cosine_steps:
        optimiser = warm_cosine(schedule.learning_rate, schedule.cosine_steps)
    else:
        optimiser = getattr(keras.optimizers, schedule.optimiser)(schedule.learning_rate)
    optimiser.build(network.trainable_variables)
    if isinstance(network.output, dict):
        network.compile(optimiser, {name: LOSSES[name] for name in network.output}, jit_compile=False)
    else:
        # Many steps a call, as a head's step is shorter than the call. Keras cannot do that on several devices.
        steps = 32 if strategy().num_replicas_in_sync == 1 else 1
        network.compile(optimiser, "sparse_categorical_crossentropy", metrics=["accuracy"], steps_per_execution=steps)
    return network


def _dataset(data: TrainingData, batch: int, epoch: Callable[[], int]) -> Any:
    signature = tree.map_structure(lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), data.example())
    rows = tf.data.Dataset.from_generator(lambda: data.chunks(epoch()), output_signature=signature)
    return rows.prefetch(1).rebatch(batch).apply(tf.data.experimental.assert_cardinality(-(-data.rows // batch)))


class _LastStep(keras.callbacks.Callback):
    """Ends a fit whose steps are no whole number of epochs."""

    def __init__(self, steps: int | None) -> None:
        super().__init__()
        self.steps = steps

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if self.steps and int(self.model.optimizer.iterations) >= self.steps:
            self.model.stop_training = True
