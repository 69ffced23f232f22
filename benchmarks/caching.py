"""`python -m benchmarks.caching OUT DATA [OPTION...]`: a whole `groundglass-train ednc` run against no cache.

Without the cache the run would take hours, so that side is a lower bound: the measured time for the
backbones to take one image, on the same runtime, times the images in every epoch of every split.
"""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import seconds
from groundglass.settings import Settings
from training.data.splits import SCHEMES, Scheme, make_splits
from training.data.survey import survey
from training.networks import table
from training.networks.backbones import load_backbone
from training.recipes.papers.options import Options
from training.recipes.papers.run import Run

BACKBONES = "DenseNet201,VGG16,ResNet50"
SAMPLE = 64


def main(out: Path, data: Path, more: list[str]) -> None:
    if out.exists():
        sys.exit(f"{out} exists, and its cache would spoil the timing. Name a new folder.")
    began = time.perf_counter()
    command = ["ednc", str(data), "--backbones", BACKBONES, "--out", str(out), *more]
    subprocess.run([sys.executable, "-m", "training", *command], check=True)
    cached = time.perf_counter() - began

    used, corpus = json.loads((out / "report.json").read_text())["options"], survey([data])
    splits = make_splits(corpus, Scheme(*SCHEMES["ednc"], used["repeats"]), used["seed"])
    run = Run(Options(command="ednc", data=(data,), out=out, work=out, name="", live=True), Settings(), corpus, splits)
    images, sample, an_image = run.images(224, "none"), splits[0].train[:SAMPLE], 0.0
    for backbone in table.named(BACKBONES):
        feed = run.frozen(backbone.name, images, load_backbone(backbone, "auto", 224, paper_scaling=False))
        an_image += seconds(partial(feed.rows, sample, np.ones_like(sample)), 1) / len(sample)
    live = an_image * used["epochs"] * sum(len(split.train) for split in splits)
    print(f"Cached: {cached / 60:.1f} minutes for {len(splits)} splits of {used['epochs']} epochs")
    print(f"Every epoch through the backbones: at least {live / 60:.0f} minutes, {live / cached:.1f} times as long")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
