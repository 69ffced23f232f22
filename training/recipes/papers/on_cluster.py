"""Train every backbone on every split on a Dask cluster.

The workers leave their features and checkpoints in the work folder, which all machines share. The run then
goes on as it would alone, and finds that work done.
"""

import threading
from concurrent.futures import as_completed
from dataclasses import replace

import keras
import numpy as np
from tqdm import tqdm

from groundglass.pools import cluster
from groundglass.settings import read_settings
from training.errors import TrainingError
from training.networks.table import Backbone
from training.recipes.papers.candidates import candidate_of, load, schedule_of
from training.recipes.papers.run import Run

_turn = threading.Lock()
"""Keras's seed belongs to the whole process, so a worker trains one network at a time."""


def train_ahead(run: Run, backbones: list[Backbone], address: str) -> None:
    options = replace(run.options, work=run.options.work.resolve())
    portable = Run(options, run.settings, run.corpus, run.splits)
    # Filled here, and each backbone's features by one worker: a shared disk may not take two writers to a file.
    run.images(options.size, options.crop).warm("Images", np.arange(len(run.corpus.samples)), np.arange(0))
    stages: dict[str, list[int | None]] = {"Features": [None], "Backbones": list(range(len(run.splits)))}
    with cluster(address) as (pool, _):
        for title, splits in stages.items():
            tasks = [pool.submit(_train, portable, backbone, split) for backbone in backbones for split in splits]
            for task in tqdm(as_completed(tasks), f"{title} on the cluster", len(tasks), unit="task"):
                if task.cancelled() or task.exception():
                    cause = "the scheduler went away" if task.cancelled() else repr(task.exception())
                    raise TrainingError(f"The cluster failed: {cause}. The same command goes on from here.")


def _train(run: Run, backbone: Backbone, split: int | None) -> None:
    if not (run.options.work / "rows").is_dir():
        raise TrainingError(f"A worker does not see {run.options.work}. Give --work on a disk that all share")
    with _turn:
        run = replace(run, settings=read_settings().model_copy(update={"precision": run.settings.precision}))
        candidate = candidate_of(run, backbone, load(run.options, backbone))
        if split is not None:
            trainer = run.trainer(candidate.name, candidate.build, schedule_of(run.options))
            run.train(trainer, candidate.feed, run.splits[split])
        keras.utils.clear_session()
