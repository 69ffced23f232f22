"""What a runtime is, and which one this machine gets."""

import ctypes
import logging
import os
import subprocess
import sys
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
MOST_AT_ONCE = 8
"""Slices. One process's Python cannot feed more, and each costs memory."""


class Runtime(Protocol):
    name: str
    device: str
    batch: int
    """How many slices are best given to a network at once."""
    has_bfloat16: bool

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        """Make an HDF5 file ready to run. `bfloat16` permits the faster precision; it does not demand it."""


def choose_runtime(settings: Settings) -> Runtime:
    """Imports only the runtime that it picks: TensorFlow takes seconds and a gigabyte."""
    automatic = settings.runtime == "auto"
    if settings.runtime.startswith("tensorflow") or (automatic and find_spec("nvidia") and gpu_count()):
        from groundglass.models.tensorflow_runtime import TensorFlowRuntime

        runtime = TensorFlowRuntime(allow_bfloat16=settings.precision == "auto")
        if runtime.device == "gpu" or settings.runtime == "tensorflow":
            return runtime
        if not automatic:
            raise SetupError(
                "GROUNDGLASS_RUNTIME is tensorflow-gpu, but TensorFlow finds no GPU. "
                "Check the driver with nvidia-smi and install the gpu extra, or unset the variable."
            )
        log.warning("There is a GPU, but TensorFlow cannot use it; reading on the CPU. Install the gpu extra.")
    from groundglass.models.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(settings.cache, settings.threads, allow_bfloat16=settings.precision == "auto")


def visible_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES. Asked in another process, since the driver does not survive a fork."""
    if not find_spec("nvidia"):
        return []
    program = "from groundglass.models.runtime import gpu_count; print(gpu_count())"
    count = int(subprocess.check_output([sys.executable, "-c", program]))
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def gpu_count() -> int:
    """Asks NVIDIA's driver, which honours CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
