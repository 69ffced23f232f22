"""Run networks with TensorFlow, on the GPU where it has one."""

from pathlib import Path

import tensorflow as tf

from groundglass.arrays import Array
from groundglass.models import hdf5
from groundglass.models.gpus import OLDEST
from groundglass.models.network import Network

AMPERE = (8, 0)
"""The first compute capability with bfloat16."""


class TensorFlowRuntime:
    name = "tensorflow"
    batch = 16

    def __init__(self, allow_bfloat16: bool) -> None:
        """Without `allow_bfloat16`, TensorFloat-32 is turned off too, for the whole process: it is no float32."""
        gpus = {
            gpu: tf.config.experimental.get_device_details(gpu).get("compute_capability", OLDEST)
            for gpu in tf.config.list_physical_devices("GPU")
        }
        usable = [gpu for gpu, capability in gpus.items() if capability >= OLDEST]
        if len(usable) < len(gpus):
            tf.config.set_visible_devices(usable, "GPU")
        if not allow_bfloat16:
            tf.config.experimental.enable_tensor_float_32_execution(False)
        self.device = "gpu" if usable else "cpu"
        self.has_bfloat16 = allow_bfloat16 and bool(usable) and gpus[usable[0]] >= AMPERE

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        network = hdf5.open_network(path)
        if bfloat16 and self.has_bfloat16:
            # Nearly all the work is on maps. The heads and the probabilities stay in float32.
            for layer in network.layers[1:]:
                if len(layer.output.shape) == 4 and layer.input is not network.input:
                    layer.dtype_policy = "mixed_bfloat16"

        # A batch crosses to the device once, as bytes, and only the outputs come back.
        @tf.function(input_signature=[tf.TensorSpec(network.input.shape, tf.uint8)], autograph=False)  # type: ignore[untyped-decorator]
        def graph(images: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = network(tf.cast(images, tf.float32), training=False)
            return {name: tf.cast(output, tf.float32) for name, output in outputs.items()}

        def run(images: Array) -> dict[str, Array]:
            outputs = graph(images.reshape(-1, *network.input.shape[1:]))
            return {name: output.numpy() for name, output in outputs.items()}

        return run
