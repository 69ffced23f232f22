"""The two compact networks: a ResNet18 cut after its third stage, with a small pyramid decoder.

Only stock layers appear, so the exported file opens with no custom objects.
"""

import keras
import numpy as np
from keras import layers

from groundglass.models.manifest import PICTURE_KINDS
from groundglass.reading.masks import OPACITY, TYPICAL
from training.networks.graphs import Tensor
from training.networks.hub import Tensors
from training.networks.resnet import folded_stages

RESNET18 = "resnet18.a1_in1k"
MEMBERS = ("opacity", "focal", "whole-lung")
MASK_LOGITS, MEMBER_LOGITS = "outline_logits", "member_logits"
"""Layer names, by which a stored model is taken apart again."""


def finder_network(size: int, imagenet: Tensors | None) -> keras.Model:
    """Logits of lung and opacity at half resolution, of what kind of picture this is, and of how it is turned."""
    image, stages = _trunk(size, imagenet)
    context = layers.Conv2D(128, 3, strides=2, padding="same", activation="relu")(stages[-1])
    pooled = layers.Concatenate()([layers.GlobalAveragePooling2D()(context), layers.GlobalMaxPooling2D()(context)])
    kind, turns = (layers.Dense(count, dtype="float32")(pooled) for count in (len(PICTURE_KINDS), 4))
    return keras.Model(image, {"outlines": _decoder(stages, 2), "kind": kind, "turns": turns})


def classifier_network(size: int, imagenet: Tensors | None) -> keras.Model:
    """Logits of lung, opacity and typical opacity at half resolution, and one COVID-19 logit for each member.

    The members see the trunk's features only where there is opacity, so that clear lung and the chest wall, which
    tell the source, cannot tell the label.
    """
    image, stages = _trunk(size, imagenet)
    masks = _decoder(stages, 3)
    maps = layers.AveragePooling2D(8)(layers.Activation("sigmoid")(masks))
    gate = layers.ReLU(max_value=1)(_channel(maps, OPACITY, 4))
    features = layers.Conv2D(96, 1, activation="relu")(layers.SpatialDropout2D(0.1)(stages[-1]))
    features = layers.Multiply()([features, gate])
    members = [_opacity_member(masks, maps), _focal_member(features), _whole_lung_member(features, maps)]
    logits = layers.Concatenate(dtype="float32", name=MEMBER_LOGITS)(members)
    return keras.Model(image, {"outlines": masks, "members": logits})


def uncalibrated(served: keras.Model) -> keras.Model:
    """The classifier inside a stored default model."""
    masks, members = (served.get_layer(name).output for name in (MASK_LOGITS, MEMBER_LOGITS))
    return keras.Model(served.input, {"outlines": masks, "members": members})


def _trunk(size: int, imagenet: Tensors | None) -> tuple[Tensor, list[Tensor]]:
    image = keras.Input((size, size, 1), name="image")
    x = layers.Rescaling(1 / (255 * 0.226), offset=-0.449 / 0.226, dtype="float32")(image)
    return image, folded_stages(x, "ResNet18", 3, imagenet)


def _decoder(stages: list[Tensor], channels: int) -> Tensor:
    x = layers.Conv2D(64, 3, padding="same", activation="relu")(stages[2])
    for stage in (stages[1], stages[0]):
        doubled = layers.Resizing(*stage.shape[1:3], interpolation="nearest")(x)
        x = layers.Add()([doubled, layers.Conv2D(x.shape[-1], 1)(stage)])
        x = layers.Conv2D(32, 3, padding="same", activation="relu")(x)
    start = keras.initializers.RandomNormal(stddev=0.01)
    x = layers.Conv2D(channels, 1, kernel_initializer=start, bias_initializer=keras.initializers.Constant(-2))(x)
    return layers.UpSampling2D(interpolation="bilinear", dtype="float32", name=MASK_LOGITS)(x)


def _channel(maps: Tensor, channel: int, *scales: float) -> Tensor:
    """One channel, times each scale."""
    layer = layers.Conv2D(len(scales), 1, use_bias=False, trainable=False)
    picked = layer(maps)
    layer.set_weights([np.outer(np.eye(maps.shape[-1])[channel], scales)[None, None]])
    return picked


def _opacity_member(masks: Tensor, maps: Tensor) -> Tensor:
    """Judges how much is outlined as typical, on a roughly logarithmic scale, and how surely."""
    amounts = layers.GlobalAveragePooling2D()(_channel(maps, TYPICAL, 10, 40, 160, 640))
    # The logits still rank opacities that are too faint to be outlined.
    faintest = layers.Rescaling(0.08)(layers.GlobalMaxPooling2D()(layers.AveragePooling2D(4)(masks)))
    summary = [layers.Activation("tanh")(amounts), layers.GlobalMaxPooling2D()(maps), faintest]
    return _logit(layers.Dense(32, activation="relu")(layers.Rescaling(3.0)(layers.Concatenate()(summary))))


def _focal_member(features: Tensor) -> Tensor:
    """Judges the most telling patches."""
    return _logit(layers.Dense(32, activation="relu")(layers.GlobalMaxPooling2D()(features)))


def _whole_lung_member(features: Tensor, maps: Tensor) -> Tensor:
    """Sees both lungs at once: how the opacities are distributed."""
    x = layers.Conv2D(96, 3, strides=2, padding="same", activation="relu")(layers.Concatenate()([features, maps]))
    x = layers.Conv2D(96, 3, padding="same", activation="relu")(x)
    return _logit(layers.Concatenate()([layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x)]))


def _logit(x: Tensor) -> Tensor:
    return layers.Dense(1, dtype="float32", kernel_initializer=keras.initializers.RandomNormal(stddev=0.05))(x)
