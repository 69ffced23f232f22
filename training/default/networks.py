"""The two compact networks: a ResNet18 cut after its third stage, with a small pyramid decoder.

Batch normalisation is folded into the convolutions from the start. That trains 1.6 times as fast on
a CPU, and leaves no batch statistics through which one source could colour another. Only stock
layers appear, so the exported file opens with no custom objects.
"""

from typing import Any

import keras
import numpy as np
from keras import layers

from groundglass.models.manifest import PICTURE_KINDS
from training.hub import Tensors, kernel, normalisation

RESNET18 = "resnet18.a1_in1k"
MEMBERS = ("opacity", "focal", "whole-lung")
Tensor = Any


def finder_network(size: int, imagenet: Tensors | None) -> keras.Model:
    """Logits of lung and opacity at half resolution, and of what kind of picture this is."""
    image, stages = _trunk(size, imagenet)
    context = layers.Conv2D(128, 3, strides=2, padding="same", activation="relu")(stages[-1])
    pooled = layers.Concatenate()([layers.GlobalAveragePooling2D()(context), layers.GlobalMaxPooling2D()(context)])
    kind = layers.Dense(len(PICTURE_KINDS), dtype="float32", name="kind_logits")(pooled)
    return keras.Model(image, {"outlines": _decoder(stages), "kind": kind})


def reader_network(size: int, imagenet: Tensors | None) -> keras.Model:
    """Logits of lung and opacity at half resolution, and one COVID-19 logit for each member."""
    image, stages = _trunk(size, imagenet)
    outlines = _decoder(stages)
    features = layers.SpatialDropout2D(0.1)(stages[-1])
    members = [_opacity_member(features, outlines), _focal_member(features), _whole_lung_member(features)]
    logits = layers.Concatenate(dtype="float32", name="member_logits")(members)
    return keras.Model(image, {"outlines": outlines, "members": logits})


def copy_of(reader: keras.Model) -> keras.Model:
    """Built afresh, so under the dtype policy of the moment."""
    copy = reader_network(reader.input.shape[1], None)
    copy.set_weights(reader.get_weights())
    return copy


def reader_in(served: keras.Model) -> keras.Model:
    """A stored default model without its calibration."""
    outputs = {
        "outlines": served.get_layer("outline_logits").output,
        "members": served.get_layer("member_logits").output,
    }
    # A copy, since the names that Keras gave the stored layers could clash with those of new ones.
    return copy_of(keras.Model(served.input, outputs))


def _trunk(size: int, imagenet: Tensors | None) -> tuple[Tensor, list[Tensor]]:
    def folded(x: Tensor, conv: str, norm: str, filters: int, width: int, stride: int) -> Tensor:
        if stride > 1 and width > 1:
            x = layers.ZeroPadding2D(width // 2)(x)
        padding = "valid" if stride > 1 else "same"
        layer = layers.Conv2D(filters, width, stride, padding, name=f"trunk_{conv.replace('.', '_')}")
        y = layer(x)
        if imagenet:
            gamma, beta, mean, variance = normalisation(imagenet, norm)
            scale = gamma / np.sqrt(variance + 1e-5)
            weights = kernel(imagenet, conv) * scale
            grey = x.shape[-1] == 1
            layer.set_weights([weights.sum(axis=2, keepdims=True) if grey else weights, beta - mean * scale])
        return y

    image = keras.Input((size, size, 1), name="image")
    x = layers.Rescaling(1 / (255 * 0.226), offset=-0.449 / 0.226, dtype="float32")(image)
    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(folded(x, "conv1", "bn1", 64, 7, 2)))
    stages = []
    for stage, filters in enumerate((64, 128, 256), start=1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = layers.ReLU()(folded(x, f"{name}.conv1", f"{name}.bn1", filters, 3, stride))
            y = folded(y, f"{name}.conv2", f"{name}.bn2", filters, 3, 1)
            if stride > 1:
                x = folded(x, f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, stride)
            x = layers.ReLU()(layers.Add()([x, y]))
        stages.append(x)
    return image, stages


def _decoder(stages: list[Tensor]) -> Tensor:
    x = layers.Conv2D(64, 3, padding="same", activation="relu")(stages[2])
    for stage, filters in ((stages[1], 32), (stages[0], 32)):
        lateral = layers.Conv2D(x.shape[-1], 1)(stage)
        x = layers.Add()([_doubled(x), lateral])
        x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
    start = keras.initializers.RandomNormal(stddev=0.01)
    x = layers.Conv2D(2, 1, kernel_initializer=start, bias_initializer=keras.initializers.Constant(-2))(x)
    return layers.UpSampling2D(interpolation="bilinear", dtype="float32", name="outline_logits")(x)


def _doubled(x: Tensor) -> Tensor:
    return layers.Resizing(2 * x.shape[1], 2 * x.shape[2], interpolation="nearest")(x)


def _opacity_member(features: Tensor, outlines: Tensor) -> Tensor:
    """Judges how much is outlined as opacity, and what that part looks like."""
    maps = layers.AveragePooling2D(8)(layers.Activation("sigmoid")(outlines))
    opacity = layers.Conv2D(1, 1, use_bias=False, trainable=False, name="opacity_channel")
    amount = opacity(maps)
    opacity.set_weights([np.array([0, 1], np.float32).reshape(1, 1, 2, 1)])
    look = layers.Multiply()([layers.Conv2D(32, 1, activation="relu")(features), amount])
    shares = layers.Rescaling(10.0)(layers.GlobalAveragePooling2D()(maps))
    summary = [shares, layers.GlobalMaxPooling2D()(amount), layers.GlobalMaxPooling2D()(look)]
    return _logit(layers.Dense(32, activation="relu")(layers.Concatenate()(summary)))


def _focal_member(features: Tensor) -> Tensor:
    """Attends to the few patches that say most."""
    patches = layers.Reshape((-1, 64))(layers.Conv2D(64, 1, activation="relu")(features))
    attention = layers.Softmax(dtype="float32")(layers.Flatten()(layers.Dense(1)(patches)))
    return _logit(layers.Dot(axes=1)([attention, patches]))


def _whole_lung_member(features: Tensor) -> Tensor:
    """Sees both lungs at once: how the findings are distributed."""
    x = layers.Conv2D(128, 3, strides=2, padding="same", activation="relu")(features)
    x = layers.Conv2D(128, 3, padding="same", activation="relu")(x)
    return _logit(layers.GlobalAveragePooling2D()(x))


def _logit(x: Tensor) -> Tensor:
    return layers.Dense(1, dtype="float32", kernel_initializer=keras.initializers.RandomNormal(stddev=0.02))(x)
