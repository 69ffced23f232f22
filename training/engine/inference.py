"""Run a network that is not stored over many images."""

from collections.abc import Callable

import keras
import numpy as np

from groundglass.arrays import Array
from groundglass.models.conversion import to_openvino
from groundglass.models.openvino_runtime import OpenVinoRuntime
from groundglass.models.runtime import Runtime


def compiled(network: keras.Model, runtime: Runtime) -> Callable[[Array], Array]:
    """For a network with one output. On a CPU, OpenVINO runs it several times as fast as TensorFlow."""
    if not isinstance(runtime, OpenVinoRuntime):
        return lambda rows: apply(network, rows)
    run = runtime.compile(to_openvino(keras.Model(network.input, {"output": network.output})), bfloat16=True)
    return lambda rows: run(rows)["output"]


def apply(network: keras.Model, rows: Array) -> Array:
    return np.asarray(network(rows.astype(np.float32, copy=False), training=False), np.float32)
