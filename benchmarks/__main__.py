"""`python -m benchmarks STUDY SECOND [STORE]`: us and both baselines in one run.

STUDY is in JPEG Lossless. STORE is a model store that holds a trained `f-ednc`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import keras
import numpy as np

import groundglass
from benchmarks import baselines, deployed, f_ednc, listener, published
from benchmarks.server import API, worker
from benchmarks.studies import Files, as_jpeg_lossless, originals_in, other_formats, stretched, written
from benchmarks.table import HEADING, row
from benchmarks.timing import seconds
from groundglass.reading.reader import THREADS_A_CORE, Reader
from groundglass.settings import Settings

SLICES, COHORT = 250, 8


def program(*arguments: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, "-m", *arguments], check=True, capture_output=True)


def whole_study(study: Path, readers: dict[str, Reader], theirs: float) -> float:
    tensorflow = Reader(Settings(runtime="tensorflow"), "default")
    tuned = seconds(partial(baselines.read_tuned, tensorflow, study), 3)
    row(f"**{SLICES} slices, JPEG Lossless.** The published path", theirs)
    row("The tuned path", tuned, ("published", theirs))
    times = {name: seconds(partial(baselines.read, reader, study)) for name, reader in readers.items()}
    for name, ours in times.items():
        row(f"Warm, {name}", ours, ("published", theirs), ("tuned", tuned))
    command = seconds(program("groundglass", "read", study), 3)
    row("The command line, from process start", command, ("published", theirs))
    cohort = seconds(program("groundglass", "read", *[study] * COHORT), 1, warm_up=False) / COHORT
    row(f"The command line, each of {COHORT} studies", cohort, ("published", theirs))
    with_results = seconds(program("groundglass", "read", study, "--dicom-out", study.parent / "results"), 1)
    row("The command line, with DICOM results", with_results, ("without", command))
    row("The Python API, a `Reader` kept", seconds(partial(groundglass.Reader().read, study), 3), ("published", theirs))
    for name, taken in zip(
        ("taking it in", "its first reading, with DICOM results and slices"),
        listener.received_and_read(study),
        strict=True,
    ):
        row(f"The listener, {name}", taken, ("published", theirs))
    return times["default precision"]


def one_slice(files: Files, folder: Path, model: keras.Model, readers: dict[str, Reader]) -> float:
    """Gives the published path's time."""
    [path] = written(files, folder / "slice").iterdir()
    theirs = seconds(partial(published.read, model, [path]), 20)
    row("**One slice.** The published path", theirs)
    with worker() as server:
        row("The default model by the API", server.seconds(server.poster(API, files), 15), ("published", theirs))
    model.save(folder / "published.h5")
    start = seconds(program("benchmarks.published", folder / "published.h5", path), 1, warm_up=False)
    row("From process start: the published path", start)
    row("From process start: ours", seconds(program("groundglass", "read", path), 3), ("published", start))
    call = seconds(partial(model.predict, np.zeros((1, 224, 224, 3)), verbose=0), 20)
    for name, reader in readers.items():
        ours = seconds(partial(both_networks, reader, 64)) / 64
        row(f"Both networks, a slice of a long series, {name}", ours, ("`predict`", call))
    return theirs


def both_networks(reader: Reader, slices: int) -> None:
    classifier, rng = reader.classifiers["default"], np.random.default_rng(0)
    small, large = (
        rng.integers(256, size=(1, m.size, m.size), dtype=np.uint8)
        for m in (reader.finder.manifest, classifier.manifest)
    )
    with ThreadPoolExecutor(THREADS_A_CORE * reader.settings.threads) as pool:
        list(pool.map(lambda _: (reader.finder.find(list(small)), classifier.score(large)), range(slices)))


def second_study(source: Path, folder: Path, model: keras.Model, readers: dict[str, Reader]) -> None:
    study = written(as_jpeg_lossless(originals_in(source)), folder / "second")
    paths = sorted(study.iterdir())
    theirs = seconds(partial(published.read, model, paths), 1, warm_up=False)
    row(f"**A second study, its own {len(paths)} slices.** The published path", theirs)
    for name, reader in readers.items():
        row(f"Warm, {name}", seconds(partial(baselines.read, reader, study), 3), ("published", theirs))


def main(folder: Path, source: Path, second: Path, trained: Path | None = None) -> None:
    originals, model = originals_in(source), published.f_ednc()
    readers = {
        "default precision": Reader(Settings(), "default"),
        "float32": Reader(Settings(precision="float32"), "default"),
    }
    files = stretched(originals, SLICES)
    study = written(files, folder / "study")
    paths = sorted(study.iterdir())
    published.read(model, paths[:2])
    print(HEADING)
    theirs = seconds(partial(published.read, model, paths), 1, warm_up=False)
    warm = whole_study(study, readers, theirs)
    by_api = deployed.readings(files, ("published", theirs))
    for name, other in other_formats(files).items():
        ours = seconds(partial(baselines.read, readers["default precision"], written(other, folder / name)), 2)
        row(f"{name}, warm", ours, ("JPEG Lossless", warm))
    for count in (30, 900, 3000):
        deployed.length(stretched(originals, count), (f"{SLICES} slices", by_api), dicom=count == 3000)
    second_study(second, folder, model, readers)
    one = stretched(originals, 1)
    against = (one, one_slice(one, folder, model, readers)), (files, theirs)
    f_ednc.install_untrained(folder / "store")
    f_ednc.served("**F-EDNC** with the paper's members, untrained", folder / "store", *against)
    if trained:
        f_ednc.served("**F-EDNC**, trained", trained, *against)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(Path, sys.argv[1:]))
