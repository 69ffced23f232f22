"""Tiny real models whose answers are known: each member reads a slice's mean grey level."""

import keras
import numpy as np
from keras import layers

from groundglass.models.manifest import Manifest, Member
from training.engine import export


def brightness_network(slopes, offsets):
    """Class logits are slope × mean grey + offset."""
    image = keras.Input((32, 32, 1))
    dense = layers.Dense(len(slopes), "softmax")
    probabilities = dense(layers.GlobalAveragePooling2D()(image))
    dense.set_weights([np.array([slopes]), np.array(offsets)])
    return keras.Model(
        image, {"probabilities": probabilities, "members": layers.Reshape((1, len(slopes)))(probabilities)}
    )


def install(folder, network=None, **changes):
    with export.staged(folder) as staging:
        files = export.save_network(network or brightness_network([0, 0], [0, 2]), staging)
        values = {
            "version": "1",
            "description": "A test model",
            "size": 32,
            "files": files,
            "network": export.NETWORK,
            "classes": ("covid", "non-covid"),
            "positive": "covid",
            "crop": "none",
            "members": (Member(name="only", weight=1),),
            "join": "network",
            "prevalence": 0.5,
        }
        export.describe(staging, Manifest(**values | changes), "# Card <script>alert(1)</script>")
    return folder
