"""The losses, the optimiser and the loop that both compact networks train with."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from groundglass.arrays import Array
from training.progress import Progress
from training.seeding import seed_keras

UNKNOWN = -1
"""A target that nobody labelled; it adds nothing to the loss."""
BATCH = 16
STEPS_BETWEEN_CHECKPOINTS = 100

Draw = Callable[[np.random.Generator], tuple[Array, dict[str, Array]]]
"""Makes one training image and its targets, by output name."""


class RelativeAdam(keras.optimizers.Adam):
    """Adam whose step for each pretrained filter is in proportion to that filter's size.

    Folding batch normalisation leaves filters whose sizes differ a thousandfold; one rate for all
    would wreck the small ones and never move the large.
    """

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self._scales = [
            8 * np.sqrt(np.square(variable.numpy()).mean(axis=(0, 1, 2)))
            if variable.path.startswith("trunk_") and variable.name == "kernel"
            else np.float32(1)
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        super().update_step(gradient, variable, learning_rate * self._scales[self._get_variable_index(variable)])


def outline_loss(truth: Any, logits: Any) -> Any:
    """Cross-entropy and Dice over the labelled pixels of the batch, for lung and for opacity."""
    known = ops.cast(truth >= 0, "float32")
    truth, found, pixels = truth * known, ops.sigmoid(logits) * known, (0, 1, 2)
    entropy = ops.sum(ops.binary_crossentropy(truth, logits, from_logits=True) * known, pixels)
    dice = (2 * ops.sum(truth * found, pixels) + 50) / (ops.sum(truth + found, pixels) + 50)
    return ops.sum(2 * entropy / (ops.sum(known, pixels) + 1) + 1 - dice)


def kind_loss(truth: Any, logits: Any) -> Any:
    entropy = ops.sparse_categorical_crossentropy(ops.maximum(truth, 0), logits, from_logits=True)
    return 0.5 * entropy * ops.cast(truth >= 0, "float32")


def member_loss(truth: Any, logits: Any) -> Any:
    # Slice labels are often really the patient's, so no label is taken as certain.
    smoothed = ops.broadcast_to(0.02 + 0.96 * ops.reshape(truth, (-1, 1)), ops.shape(logits))
    entropy = ops.mean(ops.binary_crossentropy(smoothed, logits, from_logits=True), axis=-1)
    return entropy * ops.cast(ops.reshape(truth, (-1,)) >= 0, "float32")


LOSSES = {"outlines": outline_loss, "kind": kind_loss, "members": member_loss}


def fit(
    build: Callable[[], keras.Model], draw: Draw, steps: int, seed: int, folder: Path, peak: float = 1e-3
) -> keras.Model:
    """Train in mixed precision and return a float32 network. A rerun takes up what `folder` holds."""
    finished = folder / "finished.weights.h5"
    if not finished.exists():
        folder.mkdir(parents=True, exist_ok=True)
        seed_keras(seed)
        keras.config.set_dtype_policy("mixed_bfloat16")
        try:
            network = build()
        finally:
            keras.config.set_dtype_policy("float32")
        warm_up = max(1, steps // 20)
        rate = keras.optimizers.schedules.CosineDecay(0.0, steps, 0.01, warmup_target=peak, warmup_steps=warm_up)
        optimiser = RelativeAdam(rate, global_clipnorm=2.0)
        optimiser.build(network.trainable_variables)
        network.compile(optimiser, {name: LOSSES[name] for name in network.output}, jit_compile=False)
        stretch = min(steps, STEPS_BETWEEN_CHECKPOINTS)
        network.fit(
            _batches(draw, seed),
            epochs=steps // stretch,
            steps_per_epoch=stretch,
            shuffle=False,
            verbose=0,
            callbacks=[
                keras.callbacks.BackupAndRestore(folder / "backup", double_checkpoint=True),
                Progress(folder.name),
            ],
        )
        partial = folder / "partial.weights.h5"
        keras.Model(network.input, network.output).save_weights(partial)
        partial.replace(finished)
    network = build()
    network.load_weights(finished)
    return network


def _batches(draw: Draw, seed: int) -> Iterator[tuple[Array, dict[str, Array]]]:
    rng = np.random.default_rng(seed)
    while True:
        images, targets = zip(*(draw(rng) for _ in range(BATCH)), strict=True)
        stacked = {name: np.stack([target[name] for target in targets]).astype(np.float32) for name in targets[0]}
        yield np.stack(images)[..., None].astype(np.float32), stacked
