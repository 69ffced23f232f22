"""Run networks with TensorFlow, on the GPU where it has one."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from groundglass.arrays import Array
from groundglass.models import hdf5
from groundglass.models.runtime import Network


class TensorFlowRuntime:
    name = "tensorflow"

    def __init__(self) -> None:
        self.device = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        network = hdf5.open_network(path)
        graph = hdf5.traced(network)

        def run(images: Array) -> dict[str, Array]:
            outputs = graph(images.astype(np.float32).reshape(-1, *network.input.shape[1:]))
            return {name: output.numpy() for name, output in outputs.items()}

        return run
