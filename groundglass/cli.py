"""The `groundglass` command. Each subcommand imports only what it needs, to start quickly."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from groundglass import __version__
from groundglass.errors import ChoiceError, SetupError
from groundglass.models.store import DEFAULT, Store
from groundglass.settings import read_settings

if TYPE_CHECKING:
    from groundglass.reading.results import Result

ROW = "{:<{width}}  {:<13}  {:<11}  {:<7}  {}"


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ChoiceError, SetupError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands)
@click.version_option(__version__)
def main() -> None:
    """Read chest CT for COVID-19. Research software, not a certified medical device."""


@main.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", default=DEFAULT, show_default=True, help="A name from `groundglass models`.")
@click.option("--json", "as_lines", is_flag=True, help="Print one JSON object a line.")
@click.option("--one-study", is_flag=True, help="All pictures, in all PATHS, are slices of one scan.")
@click.option("--series", help="The Series Instance UID or Series Number to read, instead of the best.")
@click.option("--operating-point", help="balanced, few-false-negatives or few-false-positives.")
@click.option("--threshold", type=float, help="Call the positive class from this probability up.")
def read(paths: tuple[Path, ...], as_lines: bool, **options: Any) -> None:
    """Read scans. Each PATH, a file, folder or zip, is one upload.

    Exits with 0 if all were read, 1 if something was refused, and 2 on wrong usage.
    """
    from groundglass.imaging.files import Spool, files_at
    from groundglass.reading.reader import Choices, Reader
    from groundglass.reading.results import as_json

    choices = Choices(**options)
    reader = Reader(read_settings(), only=choices.model)
    width = max(len("Source"), *(len(str(path)) for path in paths))
    small_print = ""
    statuses: list[str] = []
    for upload in [paths] if choices.one_study else [(path,) for path in paths]:
        with Spool() as spool:
            files = (file for path in upload for file in files_at(path))
            for result in reader.read(click.format_filename(upload[0]), files, choices, spool):
                if not (as_lines or statuses):
                    click.echo(ROW.format("Source", "Verdict", "Probability", "Opacity", "Finding", width=width))
                click.echo(json.dumps(as_json(result)) if as_lines else _row(result, width))
                if result.status == "read":
                    small_print = f"{result.meaning}\n{result.small_print}"
                statuses.append(result.status)
    if small_print and not as_lines:
        click.echo(f"\n{small_print}")
    raise SystemExit(1 if "refused" in statuses else 0)


@main.command()
@click.option("--json", "as_lines", is_flag=True, help="Print one JSON object a line.")
def models(as_lines: bool) -> None:
    """List the models in the store."""
    store = Store(read_settings().model_store)
    width = max(map(len, store.names), default=0)
    for name in store.names:
        try:
            stored = store.model(name)
        except SetupError as error:
            click.echo(f"{name} cannot be used: {error}", err=True)
            continue
        line = f"{name:<{width}}  {'/'.join(stored.manifest.classes)}  {stored.manifest.description}"
        click.echo(json.dumps(stored.as_json()) if as_lines else line)


@main.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=5000, show_default=True, type=click.IntRange(0, 65535))
def serve(host: str, port: int) -> None:
    """Start the local app."""
    from groundglass.web import create_app

    create_app().run(host, port, debug=False, load_dotenv=False)


def _row(result: "Result", width: int) -> str:
    if result.status == "refused":
        lines = [ROW.format(result.source, "refused", "", "", f"{result.message} ({result.reason})", width=width)]
    else:
        probability, opacity = f"{result.probabilities[result.positive]:.2f}", f"{result.involvement_percent}%"
        lines = [ROW.format(result.source, result.verdict, probability, opacity, result.summary, width=width)]
        lines += [f"  {note}" for note in (result.operating_point.doubt, *result.notes) if note]
    lines += [f"  skipped {item.file}: {item.message}" for item in result.skipped]
    # A file's name must not be able to move the cursor or start a row of its own.
    return "\n".join("".join(char if char.isprintable() else "?" for char in line) for line in lines)
