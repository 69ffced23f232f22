"""A network's training step and forward pass, each traced once for batches of any size.

Keras's `fit` does the same work, but takes longer to start an epoch than a head takes to run one.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from groundglass.arrays import Array
from training.engine.batches import Batch, Targets
from training.engine.losses import LOSSES
from training.networks.graphs import Tensor

Measures = dict[str, Tensor]


@cache
def strategy() -> Any:
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()


class Steps:
    """A network with one output is a classifier that gives probabilities. Named outputs have the losses in LOSSES."""

    def __init__(self, network: keras.Model, optimiser: keras.Optimizer) -> None:
        self.network, self.optimiser = network, optimiser
        optimiser.build(network.trainable_variables)
        self._train: Callable[[Batch], Measures] | None = None

    def train(self, batch: Batch) -> Measures:
        """Take one step, and give the batch's mean loss, and a classifier's accuracy."""
        if not self._train:
            signature = tree.map_structure(lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), batch)
            self._train = tf.function(self._on_every_device, autograph=False).get_concrete_function(signature)
        return self._train(batch)

    def test(self, batch: Batch) -> Measures:
        """The same measures, with no step taken."""
        return _measures(batch[1], self._forward(batch[0]))

    def apply(self, rows: Array) -> Array:
        return np.asarray(self._forward(rows.astype(np.float32, copy=False)))

    @cached_property
    def _forward(self) -> Callable[[Array], Tensor]:
        forward = tf.function(partial(self.network, training=False), autograph=False)
        traced: Callable[[Array], Tensor] = forward.get_concrete_function(tf.TensorSpec(self.network.input.shape))
        return traced

    def _on_every_device(self, batch: Batch) -> Measures:
        parts = strategy().run(tf.autograph.experimental.do_not_convert(lambda: self._on_one_device(batch)))
        return {name: strategy().reduce("sum", part, axis=None) for name, part in parts.items()}

    def _on_one_device(self, batch: Batch) -> Measures:
        """Each takes its own stretch of the batch, and counts by its share of the rows."""
        context, rows = tf.distribute.get_replica_context(), tf.shape(batch[0])[0]
        place, devices = context.replica_id_in_sync_group, context.num_replicas_in_sync
        start = rows * place // devices
        stop = tf.maximum(start + 1, rows * (place + 1) // devices)
        inputs, targets = tree.map_structure(lambda part: part[start:stop], batch)
        share, variables = tf.cast((stop - start) / rows, tf.float32), self.network.trainable_variables
        with tf.GradientTape() as tape:
            own = {name: share * mean for name, mean in _measures(targets, self.network(inputs, training=True)).items()}
        self.optimiser.apply(tape.gradient(own["loss"], variables), variables)
        return own


def _measures(targets: Targets, outputs: Tensor) -> Measures:
    if isinstance(targets, dict):
        return {"loss": sum(tf.reduce_mean(LOSSES[name](targets[name], outputs[name])) for name in outputs)}
    right = tf.cast(tf.argmax(outputs, axis=1) == targets, tf.float32)
    loss = keras.losses.sparse_categorical_crossentropy(targets, outputs)
    return {"loss": tf.reduce_mean(loss), "accuracy": tf.reduce_mean(right)}
