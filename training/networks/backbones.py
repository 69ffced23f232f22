"""Build a backbone with its weights and its preprocessing."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

from training.errors import WeightsUnavailable
from training.networks.graphs import graft
from training.networks.hub import timm_tensors
from training.networks.ports import from_timm
from training.networks.resnet import timm_resnet
from training.networks.table import SOURCES, Backbone

_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALINGS = {
    "tf": (np.full(3, 1 / 127.5), np.full(3, -1)),
    "caffe": (np.ones(3), -np.array([103.939, 116.779, 123.68])),
    "torch": (1 / (255 * _SPREAD), -_MEAN / _SPREAD),
    "built-in": (np.ones(3), np.zeros(3)),
    "paper": (np.full(3, 1 / 255), np.zeros(3)),
}
"""The scale and offset from a grey level to each of three channels."""


def load_backbone(backbone: Backbone, weights: str, size: int, paper_scaling: bool) -> keras.Model:
    """Grey levels in, feature map out. `weights` is one of SOURCES or a folder."""
    network, scaling = _pretrained(backbone, weights, size)
    scale, offset = SCALINGS["paper" if paper_scaling else scaling]
    image, colour = keras.Input((size, size, 1)), layers.Conv2D(3, 1, trainable=False)
    x = colour(image)
    colour.set_weights([scale.reshape(1, 1, 1, 3), offset])
    return keras.Model(image, graft(network, x, backbone.name))


def _pretrained(backbone: Backbone, weights: str, size: int) -> tuple[keras.Model, str]:
    name, folder = backbone.name, None if weights in SOURCES else Path(weights)
    in_folder = folder is not None and (folder / f"{backbone.timm}.safetensors").exists()
    if backbone.timm and (in_folder or weights in ("auto", "huggingface")):
        return from_timm(name, size, timm_tensors(backbone.timm, folder)), "torch"
    if weights == "huggingface":
        raise WeightsUnavailable(f"{name} has no weights on huggingface.co that are ported here. Use --weights keras.")
    if name == "ResNet18":
        if weights != "random":
            raise WeightsUnavailable(
                f"Keras has no ResNet18. Use --weights auto, or a folder with {backbone.timm}.safetensors."
            )
        return timm_resnet(name, size, None), backbone.scaling
    start = None if weights == "random" else "imagenet"
    if folder:
        start = next(
            (str(path) for path in (folder / f"{name}.weights.h5", folder / f"{name}.h5") if path.exists()), None
        )
        if start is None:
            raise WeightsUnavailable(f"{folder} has neither {name}.weights.h5 nor {name}.h5.")
    try:
        network = getattr(keras.applications, name)(include_top=False, weights=start, input_shape=(size, size, 3))
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise WeightsUnavailable(
            f"The ImageNet weights of {name} could not be had ({str(error).splitlines()[0]}). "
            f"Put {name}.h5 in a folder and pass it as --weights."
        ) from error
    if folder and name.startswith("EfficientNet"):
        network = _with_imagenet_rescaling(network)
    return network, backbone.scaling


def _with_imagenet_rescaling(network: keras.Model) -> keras.Model:
    """Keras's EfficientNet weights need one more scaling, which it adds only when it downloads them itself."""
    image = keras.Input(network.input.shape[1:])
    x = layers.Rescaling((1 / np.sqrt(_SPREAD)).tolist())(graft(network, image, "before", slice(2)))
    return keras.Model(image, graft(network, x, "after", slice(2, None)))
