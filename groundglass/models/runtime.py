"""What a runtime is, and which one this machine gets."""

import logging
from pathlib import Path
from typing import Protocol

from groundglass.errors import SetupError
from groundglass.models import gpus
from groundglass.models.network import MOST_AT_ONCE, Network
from groundglass.settings import Settings

__all__ = ["MOST_AT_ONCE", "Network", "Runtime", "choose_runtime"]
log = logging.getLogger(__name__)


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
    automatic, fast = settings.runtime == "auto", settings.precision == "auto"
    found = [] if settings.runtime == "openvino" else gpus.capabilities()
    too_old = gpus.too_old(found)
    if too_old and settings.runtime == "tensorflow-gpu":
        raise SetupError(f"GROUNDGLASS_RUNTIME is tensorflow-gpu. {too_old} Unset the variable to read on the CPU.")
    if too_old:
        log.warning("%s Reading on the CPU.", too_old)
    if settings.runtime.startswith("tensorflow") or (found and not too_old):
        from groundglass.models.tensorflow_runtime import TensorFlowRuntime

        runtime = TensorFlowRuntime(allow_bfloat16=fast)
        if runtime.device == "gpu" or settings.runtime == "tensorflow":
            return runtime
        if not automatic:
            raise SetupError(
                "GROUNDGLASS_RUNTIME is tensorflow-gpu, but TensorFlow finds no GPU. "
                "Check the driver with nvidia-smi and install the gpu extra, or unset the variable."
            )
        log.warning("There is a GPU, but TensorFlow cannot use it; reading on the CPU. Install the gpu extra.")
    from groundglass.models.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(settings.cache, settings.threads, allow_bfloat16=fast)
