"""timm's ResNet18 and ResNet50, which Keras lacks: they pad symmetrically and stride in the 3×3 convolution."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import layers

from training.networks.graphs import Tensor
from training.networks.hub import Tensors, kernel, normalisation

DEPTHS = {"ResNet18": (2, 2, 2, 2), "ResNet50": (3, 4, 6, 3)}
EPSILON = 1e-5
FOLDED = "trunk_"
"""Starts the name of a convolution that has its batch normalisation folded in."""

Unit = Callable[[Tensor, str, str, int, int, int], Tensor]
"""A convolution and its normalisation, from their names in timm, the filters, the width and the stride."""


def timm_resnet(name: str, size: int, tensors: Tensors | None) -> keras.Model:
    image = keras.Input((size, size, 3))
    return keras.Model(image, _stages(image, name, 4, partial(_normalised, tensors))[-1])


def folded_stages(grey: Tensor, name: str, count: int, tensors: Tensors | None) -> list[Tensor]:
    """The first `count` stages' outputs for a one-channel image, with batch normalisation folded in.

    That trains 1.6 times as fast on a CPU, and leaves no batch statistics through which one source could colour
    another.
    """
    return _stages(grey, name, count, partial(_folded, tensors))


def _stages(x: Tensor, name: str, count: int, unit: Unit) -> list[Tensor]:
    x = layers.ReLU()(unit(x, "conv1", "bn1", 64, 7, 2))
    x, stages = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x)), []
    for stage, depth in enumerate(DEPTHS[name][:count]):
        for block in range(depth):
            prefix, filters, stride = f"layer{stage + 1}.{block}", 64 << stage, 2 if stage and not block else 1
            bottleneck = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
            y = x
            for i, shape in enumerate(bottleneck if name == "ResNet50" else [(filters, 3, stride), (filters, 3, 1)], 1):
                y = unit(layers.ReLU()(y) if i > 1 else y, f"{prefix}.conv{i}", f"{prefix}.bn{i}", *shape)
            if y.shape != x.shape:
                x = unit(x, f"{prefix}.downsample.0", f"{prefix}.downsample.1", y.shape[-1], 1, stride)
            x = layers.ReLU()(layers.Add()([x, y]))
        stages.append(x)
    return stages


def _convolved(x: Tensor, filters: int, width: int, stride: int, **options: object) -> tuple[layers.Conv2D, Tensor]:
    if stride > 1 and width > 1:
        x = layers.ZeroPadding2D(width // 2)(x)
    layer = layers.Conv2D(filters, width, stride, "valid" if stride > 1 else "same", **options)
    return layer, layer(x)


def _normalised(tensors: Tensors | None, x: Tensor, conv: str, norm: str, *shape: int) -> Tensor:
    convolution, x = _convolved(x, *shape, use_bias=False)
    normalise = layers.BatchNormalization(epsilon=EPSILON, momentum=0.9)
    x = normalise(x)
    if tensors:
        convolution.set_weights([kernel(tensors, conv)])
        normalise.set_weights(normalisation(tensors, norm))
    return x


def _folded(tensors: Tensors | None, x: Tensor, conv: str, norm: str, *shape: int) -> Tensor:
    convolution, y = _convolved(x, *shape, name=FOLDED + conv.replace(".", "_"))
    if tensors:
        gamma, beta, mean, variance = normalisation(tensors, norm)
        scale = gamma / np.sqrt(variance + EPSILON)
        weights = kernel(tensors, conv) * scale
        grey = x.shape[-1] == 1
        convolution.set_weights([weights.sum(axis=2, keepdims=True) if grey else weights, beta - mean * scale])
    return y
