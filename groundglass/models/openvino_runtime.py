"""Run networks on the CPU with OpenVINO, from a cache of converted files."""

import queue
from pathlib import Path
from typing import Any

import numpy as np
import openvino

from groundglass.arrays import Array
from groundglass.models.cache import converted
from groundglass.models.network import MOST_AT_ONCE, Network

SMALL_NETWORK_BYTES = 40 * 2**20
"""A small network is fastest with a slice on each core; a large one answers sooner with all cores on one slice."""


class OpenVinoRuntime:
    name = "openvino"
    device = "cpu"
    batch = 1

    def __init__(self, cache: Path, threads: int, allow_bfloat16: bool) -> None:
        self._core, self._threads = openvino.Core(), threads
        # A mapped file could change after it was checked.
        self._core.set_property({"ENABLE_MMAP": False})
        self._cache = cache / f"openvino-{openvino.__version__.partition('-')[0]}"
        self.has_bfloat16 = allow_bfloat16 and "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def load(self, path: Path, sha256: str, bfloat16: bool) -> Network:
        xml = converted(path, self._cache / f"{sha256}.xml")
        model = self._core.read_model(xml)
        small = xml.with_suffix(".bin").stat().st_size < SMALL_NETWORK_BYTES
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
