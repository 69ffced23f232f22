"""Make Keras's initial weights and dropout depend on the seed alone."""

import random

import keras
from keras.src.random import seed_generator


def seed_keras(seed: int) -> None:
    keras.utils.set_random_seed(seed)
    # Keras draws each layer's seed from Python's one shared generator, and so do a Dask worker's other threads.
    seed_generator.python_random = random.Random(seed)
