"""Put timm's weights into a Keras network of the same architecture."""

import keras
from keras import layers
from natsort import natsorted

from training.networks.hub import Tensors, kernel, normalisation
from training.networks.resnet import DEPTHS, timm_resnet


def from_timm(name: str, size: int, tensors: Tensors) -> keras.Model:
    if name in DEPTHS:
        return timm_resnet(name, size, tensors)
    network = getattr(keras.applications, name)(include_top=False, weights=None, input_shape=(size, size, 3))
    # Both libraries have these layers in one order. set_weights checks each shape.
    units = {key.rpartition(".")[0] for key in tensors if key.startswith("features.")}
    ordered = natsorted(units, key=_place)
    for unit, layer in zip(ordered, [layer for layer in network.layers if layer.weights], strict=True):
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights(normalisation(tensors, unit))
        else:
            layer.set_weights([kernel(tensors, unit), *([tensors[f"{unit}.bias"]] if layer.use_bias else [])])
    return network


def _place(unit: str) -> str:
    """A name that sorts DenseNet's units in the order that they run. VGG's are numbered already."""
    for old, new in {
        "conv0": "0a",
        "norm0": "0b",
        "norm5": "5",
        "norm1": "a",
        "conv1": "b",
        "norm2": "c",
        "conv2": "d",
    }.items():
        unit = unit.replace(old, new)
    unit = unit.replace(".norm", ".z1").replace(".conv", ".z2")
    return unit.replace("denseblock", "").replace("transition", "")
