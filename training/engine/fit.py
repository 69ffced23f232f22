"""The one fit loop. A run that is given the same data and schedule again goes on from its checkpoint."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from groundglass.arrays import Array
from training.data.feeds import key_of
from training.engine import checkpoint
from training.engine.acceleration import accelerated, copy_state
from training.engine.batches import Batch, Draw, TrainingData, from_sampler
from training.engine.checkpoint import Checkpoint, History
from training.engine.optimisers import OPTIMISERS, warm_cosine
from training.engine.seeding import seed_keras
from training.engine.steps import Measures, Steps, strategy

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


class Trainer:
    """Fits one kind of network to any number of splits.

    It is traced once: that takes a deep network longer than an epoch, and TensorFlow keeps each trace's memory.
    """

    def __init__(
        self, title: str, build: Callable[[], keras.Model], schedule: Schedule, folder: Path, bfloat16: bool = False
    ) -> None:
        self.title, self.build, self.schedule, self.folder, self.bfloat16 = title, build, schedule, folder, bfloat16
        self._holds: str | None = None

    @cached_property
    def steps(self) -> Steps:
        """Of the copy of the network that does the work."""
        plain, schedule = self.build(), self.schedule
        with strategy().scope():
            optimiser: Any
            if schedule.cosine_steps:
                optimiser = warm_cosine(schedule.learning_rate, schedule.cosine_steps)
            else:
                optimiser = OPTIMISERS[schedule.optimiser](schedule.learning_rate)
            return Steps(accelerated(plain, self.bfloat16), optimiser)

    def fit(self, training: TrainingData, validation: TrainingData | None, seed: int) -> Fitted:
        """Fit from the seed's initial weights, or go on from the checkpoint of the same fit."""
        shapes, schedule = [weight.shape for weight in self.steps.network.weights], self.schedule
        key = key_of(self.title, shapes, training.key, validation and validation.key, seed, schedule)
        path = self.folder / f"{key}.npz"
        if not (history := checkpoint.final_history(path)):
            self._reset(seed)
            state = Checkpoint(self.steps.network, self.steps.optimiser, schedule.keep_best, schedule.patience, path)
            self._run_epochs(state, training, validation)
            history, self._holds = state.history, key
        return Fitted(key, history, self.build, path)

    def apply(self, fitted: Fitted, rows: Array) -> Array:
        """The fitted network's output for these rows."""
        if self._holds != fitted.key:
            self.steps.network.set_weights(checkpoint.saved_arrays(fitted.path))
            self._holds = fitted.key
        return self.steps.apply(rows)

    def _reset(self, seed: int) -> None:
        self._holds, optimiser = None, self.steps.optimiser
        seed_keras(seed)
        copy_state(self.build(), self.steps.network)
        for variable in optimiser.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        if not self.schedule.cosine_steps:
            optimiser.learning_rate = self.schedule.learning_rate

    def _run_epochs(self, state: Checkpoint, training: TrainingData, validation: TrainingData | None) -> None:
        schedule, steps, done = self.schedule, self.steps, state.epochs_done
        with tqdm(None, self.title, schedule.epochs, unit="epoch", leave=False, mininterval=1, initial=done) as bar:
            while state.epochs_done < schedule.epochs and not state.out_of_patience:
                began = time.monotonic()
                left = schedule.cosine_steps and schedule.cosine_steps - int(steps.optimiser.iterations)
                logs = _means(steps.train, islice(training.batches(state.epochs_done, schedule.batch), left))
                if validation:
                    held_out = _means(steps.test, validation.batches(0, schedule.batch))
                    logs |= {f"val_{name}": value for name, value in held_out.items()}
                state.end_epoch(logs | {"seconds": time.monotonic() - began})
                bar.set_postfix({name: value for name, value in logs.items() if "loss" in name}, refresh=False)
                bar.update()
        state.finish()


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


def _means(step: Callable[[Batch], Measures], batches: Iterable[Batch]) -> dict[str, float]:
    """Run the step on each batch, and give the mean of its measures over the rows."""
    sums, rows = defaultdict[str, float](float), 0
    for batch in batches:
        rows += len(batch[0])
        for name, mean in step(batch).items():
            sums[name] += float(mean) * len(batch[0])
    return {name: total / rows for name, total in sums.items()}
