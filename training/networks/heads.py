"""The parts that are trained: each paper's head, CANet, and the small networks that join members."""

from collections.abc import Sequence

import keras
from keras import layers

from training.networks.graphs import Tensor, graft

HIDDEN, MAP = "hidden", "map"
"""Layer names: the last dense layer before the output, and the last feature map."""
EDNC_UNITS = 64


def ednc_head(shape: Sequence[int], classes: int) -> keras.Model:
    """On pooled feature maps: one backbone's, or for F-EDNC all the members' side by side."""
    features = keras.Input(shape)
    return _classifier(features, layers.Flatten()(features), EDNC_UNITS, 0.5, classes)


def dvx_head(shape: Sequence[int], classes: int, backbone: keras.Model, start: int) -> keras.Model:
    """The backbone's steps from `start` on are fine-tuned with it."""
    features = keras.Input(shape)
    x = layers.Identity(name=MAP)(graft(backbone, features, "tuned", slice(start, None)))
    network = _classifier(features, layers.GlobalAveragePooling2D()(x), 256, 0.3, classes, "he_normal")
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            # Keras's usual 0.99 takes several epochs to catch up with the weights, which misleads early stopping.
            layer.momentum = min(layer.momentum, 0.9)
    return network


def canet(shape: Sequence[int], classes: int) -> keras.Model:
    image = keras.Input(shape)
    x = layers.Rescaling(1 / 255)(image)
    for filters in (16, 64, 128):
        x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation="relu")(x))
    return _classifier(image, layers.Flatten()(layers.Identity(name=MAP)(x)), 512, 0.3, classes)


def joiner(width: int, classes: int, hidden: int = 0) -> keras.Model:
    """A softmax over the members' outputs: FC-EDNC and O-EDNC, or with 10 hidden units EnsembleDVX's stacker."""
    outputs = keras.Input((width,))
    x = layers.Dense(hidden, "relu")(outputs) if hidden else outputs
    # From zero, a lone softmax learns its members' direction in one step instead of unlearning a random one.
    return keras.Model(
        outputs, layers.Dense(classes, "softmax", kernel_initializer="glorot_uniform" if hidden else "zeros")(x)
    )


def _classifier(
    start: Tensor, x: Tensor, width: int, dropout: float, classes: int, initial: str = "glorot_uniform"
) -> keras.Model:
    x = layers.Dense(width, "relu", kernel_initializer=initial, name=HIDDEN)(x)
    return keras.Model(start, layers.Dense(classes, "softmax")(layers.Dropout(dropout)(x)))
