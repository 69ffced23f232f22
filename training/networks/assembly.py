"""Put trained members and their join into one network, from grey levels to named outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers

from groundglass.arrays import Array
from training.networks.graphs import Tensor, graft
from training.networks.heads import HIDDEN, MAP

ACTIVATION_SIDE = 14


@dataclass(frozen=True)
class Branch:
    """One member inside the assembled network."""

    map: Tensor
    features: Tensor
    """What the head's dense layer takes."""
    hidden: Tensor
    probabilities: Tensor
    head: keras.Model


def branch(image: Tensor, name: str, trunk: keras.Model | None, head: keras.Model) -> Branch:
    """`trunk` is the frozen part, if any. A head with no map of its own takes the trunk's, pooled."""
    x = graft(trunk, image, f"{name}_trunk") if trunk else image
    steps = [layer.name for layer in head.layers[1:]]
    if MAP in steps:
        feature_map = graft(head, x, f"{name}_tuned", slice(steps.index(MAP) + 1))
        return _dense_part(feature_map, feature_map, name, head)
    return _dense_part(x, pooled(x), name, head)


def pooled(feature_map: Tensor) -> Tensor:
    return layers.AveragePooling2D(min(2, feature_map.shape[1]))(feature_map)


def fused(branches: Sequence[Branch], head: keras.Model) -> Branch:
    """F-EDNC: one head on all the members' features."""
    return _dense_part(None, side_by_side([member.features for member in branches]), "fused", head)


def side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    return layers.Concatenate()(list(tensors)) if len(tensors) > 1 else tensors[0]


def stacked(members: Sequence[Tensor]) -> Tensor:
    """Images × members × classes."""
    return layers.Reshape((len(members), members[0].shape[-1]), name="members")(side_by_side(members))


def summed(maps: Sequence[Tensor]) -> Tensor:
    """Only evidence for the positive class is shown."""
    return layers.ReLU()(layers.Add()(list(maps)) if len(maps) > 1 else maps[0])


def assemble(
    image: Tensor, branches: Sequence[Branch], probabilities: Tensor | None, positive: int, fusion: Branch | None = None
) -> keras.Model:
    """With no `probabilities`, the app joins the members by vote."""
    maps, start = [], 0
    for member in branches:
        judge, width = fusion or member, member.features.shape[-1]
        kernel = judge.head.get_layer(HIDDEN).get_weights()[0][start : start + width]
        maps.append(_grad_cam(member.map, judge, kernel, positive))
        start += width if fusion else 0
    outputs = {"members": stacked([member.probabilities for member in branches]), "activation": summed(maps)}
    return keras.Model(image, outputs if probabilities is None else {"probabilities": probabilities, **outputs})


def _dense_part(feature_map: Tensor, x: Tensor, name: str, head: keras.Model) -> Branch:
    """Every head ends: flatten or pool, dense, dropout, softmax."""
    features = graft(head, x, f"{name}_features", slice(-4, -3))
    hidden = graft(head, features, f"{name}_hidden", slice(-3, -2))
    return Branch(feature_map, features, hidden, graft(head, hidden, f"{name}_output", slice(-1, None)), head)


def _grad_cam(feature_map: Tensor, judge: Branch, kernel: Array, positive: int) -> Tensor:
    """Grad-CAM of the positive class's lead over the others, with no backward pass.

    Past the map there is one ReLU layer, so the gradient is a fixed matrix gated by which units are on.
    """
    _, rows, columns, channels = feature_map.shape
    output = judge.head.layers[-1].get_weights()[0]
    lead = output[:, positive] - np.delete(output, positive, axis=1).mean(axis=1)
    gate = layers.ReLU(max_value=1)(layers.Rescaling(1e6)(judge.hidden))
    gradient = layers.Dense(channels, use_bias=False)
    importance = gradient(gate)
    gradient.set_weights([(kernel.reshape(-1, channels, len(lead)).sum(axis=0) * lead).T])
    evidence = layers.Dot(axes=(2, 1))([layers.Reshape((rows * columns, channels))(feature_map), importance])
    return layers.Resizing(ACTIVATION_SIDE, ACTIVATION_SIDE)(layers.Reshape((rows, columns, 1))(evidence))
