"""The `groundglass` command. Each subcommand imports only what it needs, to start quickly."""

import io
import json
import signal
import sys
from pathlib import Path
from typing import Any

import click

from groundglass import __version__
from groundglass.commands.users import open_database, users
from groundglass.errors import ChoiceError, SetupError
from groundglass.models.store import DEFAULT, Store
from groundglass.settings import read_settings

FOLDER = click.Path(file_okay=False, path_type=Path)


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
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may be in a script that the output's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")


main.add_command(users)


@main.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", default=DEFAULT, show_default=True, help="A name from `groundglass models`.")
@click.option("--json", "as_lines", is_flag=True, help="Print one JSON object a line.")
@click.option("--report", is_flag=True, help="Print a report for each study, in place of the table.")
@click.option("--one-study", is_flag=True, help="All pictures, in all PATHS, are slices of one scan.")
@click.option("--series", help="The Series Instance UID or Series Number to read, instead of the best.")
@click.option("--operating-point", help="balanced, few-false-negatives or few-false-positives.")
@click.option("--threshold", type=float, help="Call the positive class from this probability up.")
@click.option("--each", is_flag=True, help="Each file or folder directly inside a PATH is one upload.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a .csv or .jsonl file as the work goes. The same command takes up a killed run.",
)
@click.option("--dicom-out", type=FOLDER, help="Write each DICOM study's report, segmentation and summary here.")
@click.option("--masks-out", type=FOLDER, help="Write each reading's label map here, as NIfTI on the scan's own grid.")
@click.option("--cluster", metavar="ADDRESS", help="Read on this Dask scheduler's workers, which must see PATHS.")
def read(
    paths: tuple[Path, ...],
    as_lines: bool,
    report: bool,
    each: bool,
    out: Path | None,
    dicom_out: Path | None,
    masks_out: Path | None,
    cluster: str | None,
    **options: Any,
) -> None:
    """Read scans. Each PATH, a file, folder or archive, is one upload.

    Exits with 0 if all were read, 1 if something was refused or failed, and 2 on wrong usage.
    """
    if report and (as_lines or out):
        raise click.UsageError("--report goes with neither --json nor --out.")
    _die_on_interrupt()
    from groundglass.cohort.run import Cohort, uploads_of
    from groundglass.reading.reader import Choices

    choices = Choices(**options)
    cohort = Cohort(uploads_of(paths, each, choices.one_study), choices, read_settings(), cluster, dicom_out, masks_out)
    if out:
        cohort.write(out)
    else:
        cohort.show("report" if report else "json" if as_lines else "table")
    raise SystemExit(1 if cohort.refused or cohort.failed else 0)


def _die_on_interrupt() -> None:
    """Python would first wait for the threads to finish their studies. What is being written survives a kill."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGINT, signal.default_int_handler))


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


@main.command()
def listen() -> None:
    """Receive studies from a PACS, read them into the history, and send the released results back."""
    from groundglass import process
    from groundglass.pacs.listener import listen

    process.take_over()
    listen(read_settings(), open_database())


@main.command("export-cases")
@click.argument("folder", type=FOLDER)
def export_cases(folder: Path) -> None:
    """Write the cases that clinicians contributed as a data set for groundglass-train."""
    from groundglass.records.contributions import export

    cases = export(open_database(), folder)
    click.echo(f"Wrote {cases.total()} cases to {folder}: {', '.join(f'{n} {split}' for split, n in cases.items())}.")
