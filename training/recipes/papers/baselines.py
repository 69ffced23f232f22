"""Two models that see no anatomy. Where they do well, the split or the source gives the label away."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from groundglass.arrays import Array
from groundglass.imaging.crop import resize
from training.recipes.papers.run import Outcome, Run

HISTOGRAM, THUMBNAIL = "Histogram baseline", "Thumbnail baseline"


def baselines(run: Run) -> Iterator[Outcome]:
    images, everything = run.images(run.options.size, run.options.crop), np.arange(len(run.corpus.samples))
    histograms = images.through("histograms", (32,), _histograms).plain(everything)
    thumbnails = images.through("thumbnails", (256,), _thumbnails).plain(everything)
    for split in run.splits:
        forest = RandomForestClassifier(random_state=run.options.seed, n_jobs=-1)
        for name, rows, estimator in (
            (HISTOGRAM, histograms, forest),
            (THUMBNAIL, thumbnails, KNeighborsClassifier(1)),
        ):
            estimator.fit(rows[split.train], run.corpus.labels[split.train])
            yield Outcome(name, split, *run.score(split, estimator.predict_proba(rows).__getitem__))


def _histograms(images: Array) -> Array:
    return np.stack([np.bincount(image.ravel() // 8, minlength=32) for image in images]).astype(np.float32)


def _thumbnails(images: Array) -> Array:
    return np.stack([resize(image, 16, 16).ravel() for image in images]).astype(np.float32)
