"""The one fit loop. A run that is given the same data and schedule again goes on from its checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from groundglass.arrays import Array
from training.data.feeds import key_of
from training.engine import checkpoint
from training.engine.acceleration import accelerated, copy_state
from training.engine.batches import Draw, TrainingData, from_sampler
from training.engine.checkpoint import History
from training.engine.losses import LOSSES
from training.engine.optimisers import OPTIMISERS, warm_cosine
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
    keep_best: bool = False
    """End with the weights of the epoch with the least validation loss."""
    patience: int | None = None
    """Stop this long after that epoch, slowing down halfway."""
    cosine_steps: int | None = None
    """Instead of `optimiser` at one rate: warm up to the rate, and fall away over this many steps."""


@dataclass(frozen=True)
class Fitted:
    """A finished fit. Its weights stay on disk, so that keeping every split's costs no memory."""

    key: str
    history: History
    build: Callable[[], keras.Model]
    path: Path

    def load(self) -> keras.Model:
        """Build the network anew, with the fitted weights."""
        network = self.build()
        network.set_weights(checkpoint.saved_arrays(self.path))
        return network


@cache
def strategy() -> Any:
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()


class Trainer:
    """Fits one kind of network to any number of splits.

    It is compiled once: tracing a deep network takes longer than an epoch, and TensorFlow keeps each trace's memory.
    A network with one output is a classifier that gives probabilities. Named outputs have the losses in LOSSES.
    """

    def __init__(
        self, title: str, build: Callable[[], keras.Model], schedule: Schedule, folder: Path, bfloat16: bool = False
    ) -> None:
        self.title, self.build, self.schedule, self.folder, self.bfloat16 = title, build, schedule, folder, bfloat16
        self._holds: str | None = None

    @cached_property
    def network(self) -> keras.Model:
        """The compiled copy that does the work."""
        plain = self.build()
        with strategy().scope():
            return _compiled(accelerated(plain, self.bfloat16), self.schedule)

    def fit(self, training: TrainingData, validation: TrainingData | None, seed: int) -> Fitted:
        """Fit from the seed's initial weights, or go on from the checkpoint of the same fit."""
        network, schedule = self.network, self.schedule
        shapes = [weight.shape for weight in network.weights]
        key = key_of(self.title, shapes, training.key, validation and validation.key, seed, schedule)
        path = self.folder / f"{key}.npz"
        if not (history := checkpoint.final_history(path)):
            self._reset(seed)
            state = checkpoint.Checkpoint(network, schedule.keep_best, schedule.patience, path)
            network.fit(
                _dataset(training, schedule.batch, lambda: state.epochs_done),
                validation_data=validation and _dataset(validation, schedule.batch, int),
                initial_epoch=state.epochs_done,
                epochs=schedule.epochs,
                shuffle=False,
                verbose=0,
                callbacks=[state, Progress(self.title), _LastStep(schedule.cosine_steps)],
            )
            history, self._holds = state.history, key
        return Fitted(key, history, self.build, path)

    def apply(self, fitted: Fitted, rows: Array) -> Array:
        """The fitted network's output for these rows."""
        if self._holds != fitted.key:
            self.network.set_weights(checkpoint.saved_arrays(fitted.path))
            self._holds = fitted.key
        return np.asarray(self._forward(rows.astype(np.float32, copy=False)))

    @cached_property
    def _forward(self) -> Callable[[Array], Any]:
        signature = [tf.TensorSpec(self.network.input.shape)]
        forward: Callable[[Array], Any] = tf.function(partial(self.network, training=False), signature, autograph=False)
        return forward

    def _reset(self, seed: int) -> None:
        self._holds, optimiser = None, self.network.optimizer
        seed_keras(seed)
        copy_state(self.build(), self.network)
        for variable in optimiser.variables:
            variable.assign(tf.zeros(variable.shape, variable.dtype))
        if not self.schedule.cosine_steps:
            optimiser.learning_rate = self.schedule.learning_rate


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
    return replace(Trainer(title, mixed, schedule, folder).fit(training, None, seed), build=build)


def _compiled(network: keras.Model, schedule: Schedule) -> keras.Model:
    optimiser: Any
    if schedule.cosine_steps:
        optimiser = warm_cosine(schedule.learning_rate, schedule.cosine_steps)
    else:
        optimiser = OPTIMISERS[schedule.optimiser](schedule.learning_rate)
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
