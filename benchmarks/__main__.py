"""`python -m benchmarks STUDY SECOND`: us and both baselines in one run. STUDY is in JPEG Lossless."""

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
from benchmarks import baselines, published
from benchmarks.server import API, worker
from benchmarks.studies import Files, as_jpeg_lossless, originals_in, other_formats, stretched, written
from benchmarks.timing import seconds
from groundglass.reading.reader import THREADS_A_CORE, Reader
from groundglass.settings import Settings

SLICES, CLIENTS, COHORT = 250, 8, 8


def row(work: str, ours: float, *against: tuple[str, float]) -> None:
    ratios = ", ".join(f"{theirs / ours:.{1 + (theirs < 2 * ours)}f}× {name}" for name, theirs in against)
    print(f"| {work} | {ours:.3g} s | {ratios} |", flush=True)


def program(*arguments: str | Path) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, "-m", *arguments], check=True, capture_output=True)


def whole_study(files: Files, study: Path, readers: dict[str, Reader], theirs: float) -> float:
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
    with worker() as server:
        for name, route in (("The API", API), ("The page", "/predict/live"), ("The page's plain form", "/predict")):
            ours = seconds(server.poster(route, files), 3)
            row(f"{name}, deployed", ours, ("published", theirs), ("the command line", command))
        print(f"| A worker's peak memory, decoders included | {server.peak_megabytes:.0f} MB | |")
        post = server.poster(API, files)
        alone = seconds(post, 3)
        with ThreadPoolExecutor(CLIENTS) as clients:
            together = seconds(lambda: list(clients.map(lambda _: post(), range(CLIENTS))), 2, warm_up=False)
        alone = (alone + seconds(post, 3, warm_up=False)) / 2
        row(f"{CLIENTS} clients at once, each study", together / CLIENTS, ("one client", alone))
    return times["default precision"]


def one_slice(files: Files, folder: Path, model: keras.Model, readers: dict[str, Reader]) -> None:
    [path] = written(files, folder / "slice").iterdir()
    theirs = seconds(partial(published.read, model, [path]), 20)
    row("**One slice.** The published path", theirs)
    baselines.install_f_ednc(folder / "store" / "f-ednc")
    for name, precision in (("bfloat16", "auto"), ("float32", "float32")):
        with worker(GROUNDGLASS_MODEL_STORE=str(folder / "store"), GROUNDGLASS_PRECISION=precision) as server:
            row(
                f"F-EDNC over HTTP, {name}",
                seconds(server.poster(API, files, model="f-ednc"), 30),
                ("published", theirs),
            )
            if precision == "auto":
                row("The default model over HTTP", seconds(server.poster(API, files), 30), ("published", theirs))
    model.save(folder / "published.h5")
    start = seconds(program("benchmarks.published", folder / "published.h5", path), 1, warm_up=False)
    row("From process start: the published path", start)
    row("From process start: ours", seconds(program("groundglass", "read", path)), ("published", start))
    call = seconds(partial(model.predict, np.zeros((1, 224, 224, 3)), verbose=0), 20)
    for name, reader in readers.items():
        row(
            f"Both networks, a slice of a long series, {name}",
            seconds(partial(both_networks, reader, 64)) / 64,
            ("`predict`", call),
        )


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


def main(source: Path, second: Path, folder: Path) -> None:
    originals, model = originals_in(source), published.f_ednc()
    readers = {
        "default precision": Reader(Settings(), "default"),
        "float32": Reader(Settings(precision="float32"), "default"),
    }
    files = stretched(originals, SLICES)
    study = written(files, folder / "study")
    paths = sorted(study.iterdir())
    published.read(model, paths[:2])
    print("| Work | Time | As fast as |\n|---|---|---|")
    warm = whole_study(files, study, readers, seconds(partial(published.read, model, paths), 1, warm_up=False))
    for name, other in other_formats(files).items():
        ours = seconds(partial(baselines.read, readers["default precision"], written(other, folder / name)), 3)
        row(f"{name}, warm", ours, ("JPEG Lossless", warm))
    second_study(second, folder, model, readers)
    one_slice(stretched(originals, 1), folder, model, readers)
    for count in (30, 900, 3000):
        with worker() as server:
            server.poster(API, stretched(originals, 8))()
            ours = seconds(server.poster(API, stretched(originals, count)), 5 if count < SLICES else 1, warm_up=False)
            row(
                f"**{count:,} slices** by the API, in {server.peak_megabytes:.0f} MB",
                ours,
                (f"{SLICES} warm, a slice", warm * count / SLICES),
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
