"""`python -m benchmarks.reading FOLDER`: one DICOM study through us and through the published app's path."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import published
from benchmarks.timing import seconds, worker
from groundglass.imaging.files import Spool, files_at
from groundglass.reading.reader import Choices, Reader
from groundglass.settings import Settings


def read(reader: Reader, study: Path) -> None:
    with Spool() as spool:
        [result] = reader.read(study.name, files_at(study), Choices(), spool)
    if result.status != "read":
        raise RuntimeError(result.message)


def both_networks(reader: Reader, slices: int) -> None:
    classifier, rng = reader.classifiers["default"], np.random.default_rng(0)
    sides = reader.finder.manifest.size, classifier.manifest.size
    small, large = (rng.integers(256, size=(slices, side, side), dtype=np.uint8) for side in sides)
    reader.finder.find(list(small))
    classifier.score(large)


def main(study: Path) -> None:
    files = sorted(file for file in study.rglob("*") if file.is_file())
    readers = {"": Reader(Settings(), "default"), ", float32": Reader(Settings(precision="float32"), "default")}
    whole = {f"Warm{name}": seconds(partial(read, reader, study)) for name, reader in readers.items()}
    networks = {name: seconds(partial(both_networks, reader, 32)) / 32 for name, reader in readers.items()}
    with worker() as server:
        for name, route in (("API", "/api/v1/readings"), ("Page", "/predict")):
            whole[f"{name}, gunicorn"] = seconds(server.poster(route, {str(f): f.read_bytes() for f in files}))
        peak = server.peak_megabytes
    command = [sys.executable, "-m", "groundglass", "read", str(study)]
    whole["Command line, from process start"] = seconds(partial(subprocess.check_output, command), 3)

    model = published.f_ednc()
    call = seconds(partial(model.predict, np.zeros((1, 224, 224, 3)), verbose=0), 20)
    theirs = seconds(partial(published.read, model, files), 1)
    print(f"{len(files)} slices. Published path: {theirs:.2f} s")
    for name, ours in whole.items():
        print(f"{name}: {ours:.2f} s, {theirs / ours:.1f} times as fast")
    for name, ours in networks.items():
        print(f"Both networks a slice{name}: {ours * 1e3:.2f} ms, 1/{call / ours:.1f} of predict's {call * 1e3:.0f}")
    print(f"A worker's peak memory, decoders included: {peak:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
