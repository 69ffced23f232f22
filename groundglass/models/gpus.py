"""This machine's GPUs, as NVIDIA's driver reports them, without importing TensorFlow."""

import ctypes
import json
import os
import subprocess
import sys
from importlib.util import find_spec

Capability = tuple[int, ...]
OLDEST = (7, 5)
"""The pinned cuDNN has no code for a lower compute capability."""
CAPABILITY_ATTRIBUTES = (75, 76)
"""CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR."""


def capabilities() -> list[Capability]:
    """The compute capability of each GPU that CUDA_VISIBLE_DEVICES leaves, or none without the gpu extra."""
    if not find_spec("nvidia"):
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int(0)
        return 0 if getattr(driver, function)(ctypes.byref(answer), *arguments) else answer.value

    if driver.cuInit(0):
        return []
    devices = [ask("cuDeviceGet", number) for number in range(ask("cuDeviceGetCount"))]
    return [tuple(ask("cuDeviceGetAttribute", part, device) for part in CAPABILITY_ATTRIBUTES) for device in devices]


def too_old(found: list[Capability]) -> str | None:
    """Why none of them can be used, if there are some and that is so."""
    if not found or max(found) >= OLDEST:
        return None
    has, needs = (".".join(map(str, capability)) for capability in (max(found), OLDEST))
    return f"The GPU has compute capability {has}, and cuDNN needs {needs} or more."


def visible_gpus() -> list[str]:
    """The usable ones, for CUDA_VISIBLE_DEVICES. Asked in another process, since the driver does not survive a fork."""
    if not find_spec("nvidia"):
        return []
    found = json.loads(subprocess.check_output([sys.executable, "-P", __file__]))
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = named.split(",") if named else map(str, range(len(found)))
    return [name for name, capability in zip(names, found, strict=False) if tuple(capability) >= OLDEST]


if __name__ == "__main__":
    print(json.dumps(capabilities()))
