"""`python -m benchmarks.fine_tuning DATA`: the time and memory of a small `groundglass-train dvx`.

Every layer is tuned, on eight slices from each of four `train` patients of each class in DATA. The run is made with
five folds and with one, since memory should not grow with their number.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from training.data.datasets import load_set

BACKBONES = "ResNet18,ResNet50,DenseNet201"
PATIENTS_A_CLASS, SLICES_A_PATIENT = 4, 8


def write_sample(data: Path, index: Path) -> int:
    """Write an index of the sample, and give its number of images."""
    classes: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for sample in load_set(data.resolve()):
        if sample.split == "train":
            classes[sample.label][sample.patient].append(sample.path)
    rows = [
        (path, label, patient)
        for label, patients in classes.items()
        for patient, paths in list(patients.items())[:PATIENTS_A_CLASS]
        for path in paths[:SLICES_A_PATIENT]
    ]
    with index.open("w", newline="") as file:
        csv.writer(file).writerows([("file", "label", "patient"), *rows])
    return len(rows)


def measure(index: Path, folds: int) -> tuple[float, float]:
    """The run's minutes, and its peak memory in gigabytes."""
    out, began = index.parent / f"folds-{folds}", time.perf_counter()
    options = ["--backbones", BACKBONES, "--epochs", "1", "--repeats", str(folds), "--out", str(out)]
    environment = os.environ | {"GROUNDGLASS_MODEL_STORE": str(out / "store")}
    command = [sys.executable, "-m", "training", "dvx", str(index), *options]
    _, status, usage = os.wait4(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("The run failed.")
    return (time.perf_counter() - began) / 60, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        images = write_sample(Path(sys.argv[1]), table := Path(scratch, "index.csv"))
        for count in (5, 1):
            minutes, gigabytes = measure(table, count)
            print(f"{images} images, {count} of 5 folds under each protocol: {minutes:.1f} minutes, {gigabytes:.1f} GB")
