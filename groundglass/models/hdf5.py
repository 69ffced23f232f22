"""Open a model's HDF5 file with Keras, without letting it run code."""

from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf

from groundglass.errors import SetupError


def open_network(path: Path) -> keras.Model:
    try:
        with h5py.File(path) as file:
            version, config = str(file.attrs["keras_version"]), str(file.attrs["model_config"])
        if not version.startswith("3."):
            raise SetupError(f"{path} was saved by Keras {version}. Export it again with groundglass-train.")
        if '"class_name": "Lambda"' in config:
            raise SetupError(f"{path} has a Lambda layer, which could run code. Export it without one.")
        network = keras.models.load_model(path, compile=False, safe_mode=True)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise SetupError(f"{path} is not a Keras model in HDF5, or is damaged. Export it again.") from error
    if not isinstance(network.output, dict):
        raise SetupError(f"{path} has no named outputs. Export it with groundglass-train.")
    return network


def traced(network: keras.Model) -> Any:
    """The network as one graph, for any number of images."""
    images = tf.TensorSpec(network.input.shape, tf.float32, name="image")
    return tf.function(lambda image: network(image, training=False), autograph=False).get_concrete_function(images)
