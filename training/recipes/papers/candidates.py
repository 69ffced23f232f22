"""A backbone with its paper's head, ready to be trained on any split."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import keras
from tqdm import tqdm

from training.data.feeds import Feed, key_of
from training.engine.fit import Schedule
from training.engine.seeding import seed_keras
from training.errors import TrainingError, WeightsUnavailable
from training.networks import assembly, heads, table
from training.networks.backbones import load_backbone
from training.networks.graphs import Tensor, graft, last_block
from training.recipes.papers.options import Options
from training.recipes.papers.run import Run


@dataclass(frozen=True)
class Candidate:
    name: str
    trunk: keras.Model | None
    """The frozen part, from grey levels to a feature map."""
    feed: Feed
    build: Callable[[], keras.Model]


def new_image(run: Run) -> Tensor:
    return keras.Input((run.options.size, run.options.size, 1), name="image")


def schedule_of(options: Options) -> Schedule:
    schedule = Schedule(options.epochs, options.learning_rate, options.batch)
    return schedule if options.tune == "none" else replace(schedule, keep_best=True, patience=options.patience)


def load(options: Options, backbone: table.Backbone) -> keras.Model:
    seed_keras(options.seed)
    return load_backbone(backbone, options.weights, options.size, options.paper_scaling)


def available(run: Run, fewest: int) -> tuple[Run, dict[table.Backbone, keras.Model]]:
    """A backbone asked for by name must be had; one from a paper's list may be skipped, with a note on the run."""
    options, loaded = run.options, {}
    paper = "ednc" if options.tune == "none" else "dvx"
    for backbone in (
        table.named(options.backbones) if options.backbones else [b for b in table.BACKBONES if paper in b.papers]
    ):
        try:
            loaded[backbone] = load(options, backbone)
        except WeightsUnavailable as error:
            if options.backbones not in (None, "all"):
                raise
            run = run.noting(f"Skipped {backbone.name}. {error}")
            tqdm.write(run.notes[-1])
    if len(loaded) < fewest:
        raise TrainingError(f"{options.command} needs at least {fewest} backbones with weights, and has {len(loaded)}.")
    if options.weights == "random":
        run = run.noting("The backbones started from random weights, not from ImageNet.")
    return run, loaded


def candidate_of(run: Run, backbone: table.Backbone, network: keras.Model) -> Candidate:
    images, name, tune = run.images(run.options.size, run.options.crop), backbone.name, run.options.tune
    if tune == "none":
        feed = run.frozen(name, images, keras.Model(network.input, assembly.pooled(network.output)))
        return Candidate(name, network, feed, partial(heads.ednc_head, feed.shape, run.classes))
    # Step 0 is the preprocessing, which is never trained.
    start, image = max(1, last_block(network, backbone.last_block)) if tune == "last-block" else 1, new_image(run)
    trunk = keras.Model(image, graft(network, image, name, slice(start)))
    if tune == "all":
        feed = images.through(key_of(*network.get_weights()), trunk.output.shape[1:], trunk.predict_on_batch)
    else:
        feed = run.frozen(name, images, trunk)
    return Candidate(name, trunk, feed, partial(heads.dvx_head, feed.shape, run.classes, network, start))
