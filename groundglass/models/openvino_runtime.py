"""Run networks on the CPU with OpenVINO, from a cache of converted files."""

import os
import queue
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import openvino

from groundglass.arrays import Array
from groundglass.errors import SetupError
from groundglass.models.runtime import MOST_AT_ONCE, Network

SMALL_NETWORK_BYTES = 40 * 2**20
"""A small network is fastest with a slice on each core; a large one answers sooner with all cores on one slice."""


class OpenVinoRuntime:
    name = "openvino"
    device = "cpu"
    batch = 1

    def __init__(self, cache: Path, threads: int, allow_bfloat16: bool) -> None:
        self._core, self._threads = openvino.Core(), threads
        self._cache = cache / f"openvino-{openvino.__version__.partition('-')[0]}"
        self.has_bfloat16 = allow_bfloat16 and "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        converted = self._cache / f"{sha256}.xml"
        try:
            model = self._core.read_model(converted)
        except RuntimeError:  # Not yet in the cache, or damaged there.
            model = self._convert(path, converted)
        small = converted.with_suffix(".bin").stat().st_size < SMALL_NETWORK_BYTES
        return self.compile(model, bfloat16, streams=min(self._threads, MOST_AT_ONCE) if small else 1)

    def compile(self, model: Any, bfloat16: bool, streams: int = 1) -> Network:
        # One image at a time is as fast as a batch here, and a slice's result cannot depend on its neighbours.
        shape = [1, *(side.get_length() for side in list(model.input().partial_shape)[1:])]
        model.reshape(shape)
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 and self.has_bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": streams,
            "ENABLE_HYPER_THREADING": streams > 1,
            # Pinned threads of several workers would all land on the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = self._core.compile_model(model, "CPU", options)
        idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(streams):
            idle.put(compiled.create_infer_request())
        names = [output.any_name for output in compiled.outputs]

        def run(images: Array) -> dict[str, Array]:
            request = idle.get()
            try:
                results = [request.infer(image.astype(np.float32).reshape(shape)).to_tuple() for image in images]
            finally:
                idle.put(request)
            return {name: np.concatenate(rows) for name, rows in zip(names, zip(*results, strict=True), strict=True)}

        return run

    def _convert(self, path: Path, converted: Path) -> Any:
        """In a process of its own, so that TensorFlow's memory never enters a worker."""
        from filelock import FileLock

        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            with FileLock(converted.with_suffix(".lock")):
                try:
                    return self._core.read_model(converted)  # Another worker may have held the lock.
                except RuntimeError:
                    command = [sys.executable, "-P", "-m", "groundglass.models.conversion", str(path), str(converted)]
                    # A checkout that was never installed is found only through this path.
                    found = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
                    done = subprocess.run(
                        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": found}
                    )
        except OSError as error:
            raise SetupError(f"The cache {self._cache} cannot be written. Set GROUNDGLASS_CACHE.") from error
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            raise SetupError(f"{path.name} could not be converted for OpenVINO: {cause}")
        return self._core.read_model(converted)
