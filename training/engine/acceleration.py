"""A copy of a network that trains faster. Its weights fit the original, which alone is ever exported."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from training.networks.graphs import Tensor, unweighted


class FusedBatchNormalization(layers.BatchNormalization):
    """TensorFlow's own kernel, for channels-last maps: a fifth of the time of Keras's, and no intermediate maps."""

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        learning = bool(training and self.trainable)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs,
            self.gamma.value if self.scale else tf.ones_like(self.moving_mean.value),
            self.beta.value if self.center else tf.zeros_like(self.moving_mean.value),
            self.moving_mean.value,
            self.moving_variance.value,
            self.epsilon,
            is_training=learning,
            exponential_avg_factor=1 - self.momentum,
        )
        if learning:
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
        return outputs


def accelerated(network: keras.Model, bfloat16: bool) -> keras.Model:
    """Copy the network with fused batch normalisation. With `bfloat16`, its feature maps are computed in that."""

    def copy(layer: Any) -> Any:
        config, on_maps = unweighted(layer.get_config()), len(keras.tree.flatten(layer.output)[0].shape) == 4
        if on_maps and bfloat16:
            config["dtype"] = "mixed_bfloat16"
        fused = on_maps and isinstance(layer, layers.BatchNormalization)
        return (FusedBatchNormalization if fused else type(layer)).from_config(config)

    twin = keras.models.clone_model(network, clone_function=copy)
    copy_state(network, twin)
    return twin


def copy_state(source: keras.Model, target: keras.Model) -> None:
    """Copy the weights, and the state of dropout's random generators."""
    for ours, theirs in zip(source.layers, target.layers, strict=True):
        for value, variable in zip(ours.variables, theirs.variables, strict=True):
            variable.assign(value)
