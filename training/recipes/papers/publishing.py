"""Export a run's model to the user's store, with its manifest and its card."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import keras
import numpy as np

from groundglass.models.manifest import Manifest, Member
from groundglass.models.store import StoredModel
from training.data.labels import NON_INFORMATIVE
from training.engine import export
from training.evaluation import precision
from training.evaluation.charts import curves
from training.evaluation.operating_points import operating_points
from training.evaluation.rendering import render
from training.recipes.papers.figures import protocol_figures
from training.recipes.papers.run import Outcome, Run

PRECISION_IMAGES = 200
Join = Literal["network", "vote"]


def publish_network(run: Run, outcome: Outcome, network: keras.Model) -> Outcome:
    """Gives the outcome with its place in the store."""
    members = [Member(name=name, weight=weight) for name, weight in outcome.members.items()]
    join: Join = "network" if "probabilities" in network.output else "vote"
    return _publish(run, outcome, members, join, partial(export.save_network, network))


def publish_classical(run: Run, outcome: Outcome, paths: Sequence[Path]) -> Outcome:
    members = [Member(name=name, weight=weight, file=f"{name}.skops") for name, weight in outcome.members.items()]

    def write(folder: Path) -> None:
        for member, path in zip(members, paths, strict=True):
            shutil.copyfile(path, folder / str(member.file))
        # Two of the members are their training images.
        (folder / ".gitignore").write_text("*\n")

    return _publish(run, outcome, members, "vote", write)


def _publish(run: Run, outcome: Outcome, members: list[Member], join: Join, write: Callable[[Path], object]) -> Outcome:
    corpus, split = run.corpus, outcome.split
    target = run.settings.model_store / re.sub(r"[^\w.]+", "-", f"{run.options.name} {outcome.model}".lower()).strip(
        "-."
    )
    sources = tuple(sorted(set(corpus.sources[split.train].tolist())))
    with export.staged(target) as folder:
        write(folder)
        files, positive = export.hashes(folder), corpus.labels == corpus.positive
        manifest = Manifest(
            version=export.version_of(files),
            description=f"{outcome.model}, trained on {', '.join(sources)}",
            size=run.options.size,
            files=files,
            network=export.NETWORK if export.NETWORK in files else None,
            classes=corpus.classes,
            positive=corpus.classes[corpus.positive],
            non_informative=NON_INFORMATIVE if NON_INFORMATIVE in corpus.classes else None,
            crop=run.options.crop,
            members=tuple(members),
            join=join,
            operating_points=operating_points(positive[split.val], outcome.val[:, corpus.positive]),
            prevalence=round(float(np.mean(positive[split.train])), 3),
            trained_on=sources,
        )
        if manifest.network:
            images = run.images(manifest.size, manifest.crop).plain(
                split.val[:: -(-len(split.val) // PRECISION_IMAGES)]
            )
            drift = precision.drift(StoredModel(folder, manifest), run.runtime, images[..., 0])
            manifest = manifest.model_copy(update={"bfloat16": precision.holds(drift)})
        figures = protocol_figures(corpus, [outcome])
        card = render(
            "card.md", name=target.name, manifest=manifest, figures=figures, images=len(split.train), notes=run.notes
        )
        export.describe(folder, manifest, card, curves({"protocols": figures}))
    return replace(outcome, exported=target)
