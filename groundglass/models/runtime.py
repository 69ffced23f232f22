"""What a runtime is, and which one this machine gets."""

import ctypes
import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from groundglass.arrays import Array
from groundglass.errors import SetupError
from groundglass.settings import Settings

log = logging.getLogger(__name__)

Network = Callable[[Array], dict[str, Array]]
"""Takes images × size × size grey levels and gives float32 outputs by name. Safe to share between threads."""


class Runtime(Protocol):
    name: str
    device: str

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        """Make an HDF5 file ready to run. `bfloat16` permits the faster precision; it does not demand it."""


def choose_runtime(settings: Settings) -> Runtime:
    """Imports only the runtime that it picks: TensorFlow takes seconds and a gigabyte."""
    automatic = settings.runtime == "auto"
    if settings.runtime.startswith("tensorflow") or (automatic and find_spec("nvidia") and gpu_count()):
        from groundglass.models.tensorflow_runtime import TensorFlowRuntime

        runtime = TensorFlowRuntime()
        if runtime.device == "gpu" or settings.runtime == "tensorflow":
            return runtime
        if not automatic:
            raise SetupError(
                "GROUNDGLASS_RUNTIME is tensorflow-gpu, but TensorFlow finds no GPU. "
                "Check the driver with nvidia-smi and install the gpu extra, or unset the variable."
            )
        log.warning("There is a GPU, but TensorFlow cannot use it; reading on the CPU. Install the gpu extra.")
    from groundglass.models.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(settings.cache, allow_bfloat16=settings.precision == "auto")


def gpu_count() -> int:
    """Asks NVIDIA's driver, which honours CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
