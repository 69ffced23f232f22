"""The `groundglass-train` command. TensorFlow is imported only once the options and the data are known to be good."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from groundglass.cli import FOLDER, Commands
from groundglass.models.store import DEFAULT
from groundglass.settings import read_settings
from training.networks import table
from training.recipes.papers.options import Options

EXISTING = click.Path(exists=True, path_type=Path)
COUNT, RATE = click.IntRange(1), click.FloatRange(0, min_open=True)
PROBLEMS_SHOWN = 30
VIEWS = 2

data_argument = click.argument("data", nargs=-1, required=True, type=EXISTING)
out_option = click.option("--out", type=FOLDER, help="Where the report goes.  [default: runs/COMMAND]")
seed_option = click.option("--seed", default=0, type=click.IntRange(0, 2**31))
labels_option = click.option("--labels", default="", help="What the labels mean, as in 1=covid,0=non-covid.")
SHARED = [
    data_argument,
    labels_option,
    out_option,
    seed_option,
    click.option(
        "--unseen", multiple=True, type=EXISTING, help="Another site's data, only ever scored. May be repeated."
    ),
    click.option("--work", type=FOLDER, help="Caches and checkpoints; runs may share it.  [default: OUT/work]"),
    click.option("--name", default="", help="Put before the names of the exported models."),
    click.option("--positive", help="The class that counts as disease.  [default: covid]"),
    click.option("--backbones", help="A,B,C, or all.  [default: the paper's list]"),
    click.option("--weights", default="auto", help="auto, keras, huggingface, random, or a folder."),
    click.option("--paper", is_flag=True, help="The paper's own trio, scaling, class balance and training."),
    click.option("--paper-scaling", is_flag=True, help="Feed every backbone 0 to 1, not its own range."),
    click.option("--balance", is_flag=True, help="Cut every class down to the smallest."),
    click.option(
        "--protocol",
        default="both",
        type=click.Choice(["both", "by-image", "by-patient"]),
        help="How to split. by-image alone exports nothing.",
    ),
    click.option("--crop", default="none", type=click.Choice(["none", "lungs"])),
    click.option("--size", default=224, type=click.IntRange(75, 1024), help="The side of a network's input."),
    click.option("--epochs", default=50, type=COUNT),
    click.option("--batch", type=COUNT, help="[default: 16; with --tune all, 8]"),
    click.option("--live", is_flag=True, help="Augment afresh every epoch. Nothing is cached: far slower."),
    click.option("--cluster", metavar="ADDRESS", help="Train the backbones on this Dask scheduler's workers."),
]
JOINS = [click.option("--join-epochs", default=50, type=COUNT, help="For the small networks on members' outputs.")]
FINE_TUNING = [
    click.option("--patience", default=10, type=COUNT, help="Epochs without progress before fine-tuning stops.")
]


def options(repeats: int, learning_rate: float | None, views: int | None, *more: Any) -> Callable[[Any], Any]:
    own = [
        click.option("--repeats", default=repeats, type=COUNT, help="Splits under each protocol."),
        click.option("--learning-rate", default=learning_rate, type=RATE, help="For each backbone alone."),
        click.option(
            "--views", default=views, type=click.IntRange(0), help="Cached augmented views of a training image."
        ),
    ]

    def decorate(command: Any) -> Any:
        for option in reversed([*SHARED, *own, *more]):
            command = option(command)
        return command

    return decorate


@click.group(cls=Commands, context_settings={"show_default": True, "max_content_width": 110})
def main() -> None:
    """Train and evaluate models for Groundglass.

    DATA is a folder with an index.csv or a patient,label table, a folder of class folders, or a folder of
    such sets, with slices or whole studies. A killed run goes on where it stopped when the same command is
    given again.
    """


@main.command()
@options(5, None, None, *FINE_TUNING)
@click.option(
    "--tune",
    default="none",
    type=click.Choice(["none", "last-block", "all"]),
    help="none is EDNC's way, all EnsembleDVX's.",
)
def select(learning_rate: float | None, views: int | None, **chosen: Any) -> None:
    """Rank backbones on validation data and export the best three. Rate and views default to the paper's."""
    frozen = chosen["tune"] == "none"
    views = (VIEWS if frozen else 0) if views is None else views
    _train(
        "select",
        "ednc" if frozen else "dvx",
        learning_rate=learning_rate or (1e-4 if frozen else 2e-3),
        views=views,
        **chosen,
    )


@main.command()
@options(5, 1e-4, VIEWS, *JOINS)
@click.option(
    "--join-learning-rate", type=RATE, help="For the ensembles.  [default: 0.001; for F-EDNC 0.0001, unless --paper]"
)
@click.option("--canet", is_flag=True, help="Also train CANet, from scratch: slow on a CPU. --paper implies it.")
def ednc(canet: bool, join_learning_rate: float | None, **chosen: Any) -> None:
    """Select three frozen backbones and train F-EDNC, FC-EDNC and O-EDNC on them."""
    # Summed over F-EDNC's 40,000 inputs, none negative, Adam's first steps at 0.001 switch most units off for good.
    fusion = join_learning_rate or (1e-3 if chosen["paper"] else 1e-4)
    chosen |= {"join_learning_rate": join_learning_rate or 1e-3, "fusion_learning_rate": fusion}
    _train("ednc", "ednc", canet=canet or chosen["paper"], **chosen)


@main.command()
@options(5, 2e-3, 0, *JOINS, *FINE_TUNING)
@click.option("--join-learning-rate", default=2e-3, type=RATE, help="For the stacker.")
@click.option(
    "--tune", default="all", type=click.Choice(["last-block", "all"]), help="last-block trains on cached activations."
)
def dvx(**chosen: Any) -> None:
    """Select three fine-tuned backbones and stack them, and each pair, under five-fold cross-validation."""
    _train("dvx", "dvx", **chosen)


@main.command()
@options(1, 1e-4, VIEWS)
@click.option("--members", help="A,B,C: networks in the store, as the members.")
def consensus(**chosen: Any) -> None:
    """The weighted consensus of five classical members, or of --backbones, or of stored --members."""
    if not chosen["backbones"]:
        chosen["views"] = 0
    _train("consensus", "consensus", **chosen)


@main.command()
@data_argument
@labels_option
@out_option
@click.option("--model", default=DEFAULT)
@click.option(
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="Score only this split. Patients with none are dealt one.",
)
def evaluate(data: tuple[Path, ...], out: Path | None, model: str, split: str | None, labels: str) -> None:
    """Score a stored model on labelled data, as the app would read it. Writes a report and predictions.csv."""
    from training.evaluation.evaluate import evaluate, write_predictions

    out = out or Path("runs/evaluate")
    figures, predictions = evaluate(data, model, split, labels, read_settings())
    _list(figures["problems"])
    _report(figures, out)
    click.echo(f"Predictions: {write_predictions(predictions, out)}")


@main.command()
@click.argument("data", type=EXISTING)
@out_option
@seed_option
@click.option("--store", type=FOLDER, help="Where the two models go.  [default: the user's store]")
@click.option("--scale", default=1.0, type=RATE, help="Multiplies every stage's number of steps.")
@click.option("--score/--no-score", default=True, help="Once the model is frozen, score the test splits for its card.")
def default(data: Path, out: Path | None, store: Path | None, **chosen: Any) -> None:
    """Rebuild the lung finder and the default model from the public sets in DATA/slices and DATA/studies."""
    from training.recipes.default.build import build

    settings = read_settings()
    build(data, out or Path("runs/default"), store or settings.model_store, settings, **chosen)


@main.command()
@click.argument("data", type=EXISTING)
@out_option
@seed_option
@labels_option
@click.option("--name", default="local", help="Of the exported model.")
@click.option("--fine-tune", is_flag=True, help="Also train the network. Without it, only its calibration changes.")
@click.option("--epochs", default=20, type=COUNT, help="Of fine-tuning.")
def adapt(data: Path, out: Path | None, **chosen: Any) -> None:
    """Fit the default model to a site's own cases, and compare the two on its held-out patients.

    DATA is what `groundglass export-cases` wrote, or any set of slices or studies with patients.
    """
    from training.recipes.adapt import adapt

    out = out or Path("runs/adapt")
    figures = adapt(data, out, read_settings(), **chosen)
    _list(figures["problems"])
    _report(figures, out)


def _train(command: str, method: str, out: Path | None, work: Path | None, **chosen: Any) -> None:
    from training.data.splits import PROTOCOLS, SCHEMES, Scheme, make_splits
    from training.data.survey import survey

    if chosen["paper"]:
        chosen["backbones"] = chosen["backbones"] or table.TRIOS.get(method)
        chosen |= {"paper_scaling": True, "balance": chosen["balance"] or method == "ednc"}
    # EnsembleDVX gives no size, and the activations of a whole DenseNet take 130 MB an image.
    chosen["batch"] = chosen["batch"] or (8 if chosen.get("tune") == "all" else 16)
    out = out or Path("runs", command)
    run_options = Options(command=command, out=out, work=work or out / "work", **chosen)
    table.named(run_options.backbones or "")
    if run_options.weights not in table.SOURCES and not Path(run_options.weights).is_dir():
        raise click.BadParameter(f"give a folder, or one of {', '.join(table.SOURCES)}.", param_hint="--weights")
    settings, corpus = (
        read_settings(),
        survey(run_options.data, run_options.unseen, run_options.positive, run_options.labels),
    )
    _list(corpus.problems)
    scheme = Scheme(*SCHEMES[method], run_options.repeats, folds=method == "dvx", balance=run_options.balance)
    splits = make_splits(corpus, scheme, run_options.seed, PROTOCOLS[run_options.protocol])

    from training.recipes.papers.experiment import carry_out
    from training.recipes.papers.run import Run

    _report(figures := carry_out(Run(run_options, settings, corpus, splits)), out)
    for name in filter(None, (model["exported_as"] for model in figures["models"].values())):
        click.echo(f"Exported {settings.model_store / name}")


def _list(problems: Sequence[str]) -> None:
    for problem in problems[:PROBLEMS_SHOWN]:
        click.echo(problem, err=True)
    if len(problems) > PROBLEMS_SHOWN:
        click.echo(f"The report lists {len(problems) - PROBLEMS_SHOWN} more problems.", err=True)


def _report(figures: dict[str, Any], out: Path) -> None:
    from training.data.splits import BY_IMAGE
    from training.evaluation.rendering import as_published, interval, write_report

    path, papers = write_report(figures, out), (figures.get("published") or {}).get("accuracies", {})
    for protocol in figures["protocols"]:
        click.echo(f"\nAccuracy, {protocol}")
        for name, model in figures["models"].items():
            if protocol in model["protocols"]:
                ours, theirs = model["protocols"][protocol]["metrics"]["accuracy"], papers.get(name)
                beside = f"  published: {as_published(theirs)}" if theirs and protocol == BY_IMAGE else ""
                click.echo(f"  {name:<28}{interval(ours)}{beside}")
    click.echo("\n".join(["", *figures["warnings"], *figures["notes"], f"Report: {path}"]))
