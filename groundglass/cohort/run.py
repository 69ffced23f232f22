"""`groundglass read`: hand the uploads to threads or to a cluster, and write their results in order."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import click
from natsort import natsorted

from groundglass.cohort import table
from groundglass.cohort.job import Failure, Job, Upload
from groundglass.errors import ChoiceError, Reason, SetupError
from groundglass.imaging.files import SYSTEM_FOLDERS
from groundglass.imaging.unpacking import CLUTTER
from groundglass.models.store import Store
from groundglass.pools import cluster, in_order
from groundglass.reading import spreadsheet
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.results import Result, as_json
from groundglass.reading.verdicts import choose_rule
from groundglass.settings import Settings

AT_ONCE = 2
"""One upload's headers are parsed while another's slices are scored."""
VOLUME_HEADER = re.compile(r"(.*)\.(?:mhd|nhdr|hdr)(?:\.gz)?", re.IGNORECASE)
VOLUME_DATA = re.compile(r"(.*)\.(?:z?raw|img)(?:\.gz|\.bz2)?", re.IGNORECASE)


def _json_lines(results: Sequence[Result], header: bytes) -> bytes:
    return "".join(json.dumps(as_json(result)) + "\n" for result in results).encode()


def _csv_rows(results: Sequence[Result], header: bytes) -> bytes:
    """Under the columns that the file was begun with."""
    return spreadsheet.rows(results, spreadsheet.columns_of(header))


FORMATS = {".csv": (spreadsheet.heading(), _csv_rows), ".jsonl": (b"", _json_lines)}


def uploads_of(paths: Sequence[Path], each: bool, one_study: bool) -> list[Upload]:
    if not each:
        return [tuple(paths)] if one_study else _singly(paths)
    inside = (natsorted(path.iterdir()) if path.is_dir() else [path] for path in paths)
    if uploads := _singly([entry for entries in inside for entry in entries if not _clutter(entry)]):
        return uploads
    raise ChoiceError("There is nothing in the folder to read.")


@dataclass
class Cohort:
    uploads: list[Upload]
    choices: Choices
    settings: Settings
    address: str | None
    dicom_out: Path | None
    masks_out: Path | None
    refused: int = 0
    failed: int = 0

    def __post_init__(self) -> None:
        store = Store(self.settings.model_store)
        manifest = store.model(self.choices.model).manifest
        choose_rule(manifest, self.choices.operating_point, self.choices.threshold)
        if self.dicom_out and not self.address:
            import groundglass.pacs  # noqa: F401 (says at once if the extra is missing)
        versions = (manifest.version, store.finder().manifest.version)
        self.job = Job(self.choices, versions, Path.cwd(), self.dicom_out, self.masks_out)

    def show(self, form: Literal["table", "json", "report"]) -> None:
        # Rows that scroll past are progress enough.
        read = self._read(self.uploads, progress=sys.stderr.isatty() and not sys.stdout.isatty())
        results = (result for _, own in read for result in own)
        width = max(len(str(upload[0])) for upload in self.uploads)
        forms = {
            "table": table.lines(results, width),
            "json": (json.dumps(as_json(result)) for result in results),
            "report": (line for _, own in read for line in table.reports(own)),
        }
        for line in forms[form]:
            click.echo(line)

    def write(self, out: Path) -> None:
        from groundglass.cohort.ledger import open_ledger

        if out.suffix.lower() not in FORMATS:
            raise ChoiceError(f"--out must end in {' or '.join(FORMATS)}.")
        header, encode = FORMATS[out.suffix.lower()]
        # The results may lie in the folder that is being read.
        own = {f"{_key((out,))}{suffix}" for suffix in ("", ".journal", ".lock")}
        own |= {_key((folder,)) for folder in (self.dicom_out, self.masks_out) if folder}
        purpose = f"{self.choices} {self.job.versions} {self.dicom_out}" + f" {self.masks_out}" * bool(self.masks_out)
        wanted = {key: upload for upload in self.uploads if (key := _key(upload)) not in own}
        with open_ledger(out, purpose, header) as ledger:
            self.refused = sum(ledger.done.get(key, False) for key in wanted)
            left = [upload for key, upload in wanted.items() if key not in ledger.done]
            for upload, results in self._read(left, progress=True, before=len(wanted) - len(left)):
                try:
                    ledger.add(_key(upload), encode(results, ledger.header), _any_refused(results))
                except OSError as error:
                    raise click.ClickException(
                        f"{out}: {error.strerror}. The same command goes on from here."
                    ) from None
        again = f" {self.failed} failed; the same command tries those again." if self.failed else ""
        click.echo(f"{out} holds {len(wanted) - self.failed} uploads, {self.refused} with a refusal.{again}", err=True)

    def _read(self, uploads: list[Upload], progress: bool, before: int = 0) -> Iterator[tuple[Upload, list[Result]]]:
        with self._pool() as (pool, work, ahead):
            futures = in_order(pool, work, uploads, ahead)
            if progress:
                from tqdm import tqdm

                seconds = 0.2 if sys.stderr.isatty() else 30
                futures = tqdm(futures, total=before + len(uploads), initial=before, unit="upload", mininterval=seconds)
            for upload, future in futures:
                outcome = self._outcome(future)
                if not isinstance(outcome, Failure):
                    self.refused += _any_refused(outcome)
                    if upload[0].is_dir() and [r.reason for r in outcome if r.status == "refused"] == [Reason.LIMIT]:
                        click.echo("A folder is one upload. If it holds many studies, add --each.", err=True)
                    yield upload, outcome
                elif outcome.usage and len(self.uploads) == 1:
                    raise ChoiceError(outcome.message)
                else:
                    self.failed += 1
                    told = table.printable(f"{upload[0]} was not read. {outcome.message}")
                    click.echo(f"\r{told}\n{outcome.frames}", err=True, nl=False)

    def _outcome(self, future: "Future[list[Result] | Failure]") -> list[Result] | Failure:
        try:
            error = future.exception()
        except CancelledError:
            raise SetupError("The cluster went away. With --out, the same command goes on from here.") from None
        if error is None:
            return future.result()
        return Failure(f"The cluster lost it ({type(error).__name__}).") if self.address else Failure.of(error)

    @contextlib.contextmanager
    def _pool(self) -> Iterator[tuple[Executor, Callable[[Upload], list[Result] | Failure], int]]:
        if self.address:
            with cluster(self.address) as (pool, threads):
                yield pool, self.job.on_worker, max(32, 4 * threads)
        else:
            reader = Reader(self.settings, only=self.choices.model)
            threads_here = ThreadPoolExecutor(AT_ONCE)
            try:
                yield threads_here, partial(self.job.read, reader=reader), AT_ONCE
            finally:
                threads_here.shutdown(cancel_futures=True)


def _singly(paths: Sequence[Path]) -> list[Upload]:
    """A volume's header brings its data file along, so that is no upload of its own."""
    headers = {match[1] for path in paths if (match := VOLUME_HEADER.fullmatch(str(path)))}
    return [(path,) for path in paths if not ((match := VOLUME_DATA.fullmatch(str(path))) and match[1] in headers)]


def _clutter(entry: Path) -> bool:
    name = entry.name
    return name.startswith(".") or name in SYSTEM_FOLDERS or bool(CLUTTER.search(name + "/" * entry.is_dir()))


def _key(upload: Upload) -> str:
    """Two links to one study are two uploads, each with its row."""
    return "\n".join(str(path.parent.resolve() / path.name) for path in upload)


def _any_refused(results: list[Result]) -> bool:
    return any(result.status == "refused" for result in results)
