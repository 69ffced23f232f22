"""A results file that a killed run can go on with, repeating and losing nothing.

Before an upload's rows are appended, a journal beside the file is told how long the file will then be, and
its checksum. So a half-written upload is known and cut off, and a file that someone has edited is left alone.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from groundglass.errors import ChoiceError


@dataclass(frozen=True)
class Entry:
    key: str
    end: int
    checksum: int
    refused: bool = False


class Ledger:
    def __init__(self, results: IO[bytes], journal: IO[bytes], purpose: str, header: bytes) -> None:
        """`purpose` names all that the rows depend on; a run with another cannot add to them."""
        self._results, self._journal = results, journal
        self._entries = self._recover(purpose)
        if not self._entries:
            self.add(purpose, header, refused=False)
        results.seek(0)
        self.header = results.read(self._entries[0].end)
        """As the run that began the file wrote it."""
        self.done = {entry.key: entry.refused for entry in self._entries[1:]}
        """Whether anything was refused, for each upload that an earlier run finished."""

    def add(self, key: str, rows: bytes, refused: bool) -> None:
        last = self._entries[-1] if self._entries else Entry("", 0, 0)
        self._entries.append(Entry(key, last.end + len(rows), zlib.crc32(rows, last.checksum), refused))
        for file, content in (
            (self._journal, json.dumps(asdict(self._entries[-1])).encode() + b"\n"),
            (self._results, rows),
        ):
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def _recover(self, purpose: str) -> list[Entry]:
        name, size = self._results.name, self._results.seek(0, os.SEEK_END)
        self._journal.seek(0)
        # The user deleted or emptied the results to start again.
        lines = [line for line in self._journal if line.endswith(b"\n")] if size else []
        entries = [Entry(**json.loads(line)) for line in lines]
        if size and not entries:
            raise ChoiceError(f"{name} exists and was not written by this command. Name another file.")
        if entries and entries[0].key != purpose:
            raise ChoiceError(f"{name} was begun with another model or other options. Name another file.")
        whole = entries[:-1] if entries and size < entries[-1].end else entries
        end, checksum = (whole[-1].end, whole[-1].checksum) if whole else (0, 0)
        if entries and (size > entries[-1].end or self._checksum(end) != checksum):
            raise ChoiceError(f"{name} was changed after it was written, so it cannot be added to. Name another file.")
        self._results.truncate(end)
        self._journal.truncate(sum(map(len, lines[: len(whole)])))
        return whole

    def _checksum(self, length: int) -> int:
        self._results.seek(0)
        checksum = 0
        for start in range(0, length, 2**20):
            checksum = zlib.crc32(self._results.read(min(2**20, length - start)), checksum)
        return checksum


@contextlib.contextmanager
def open_ledger(path: Path, purpose: str, header: bytes) -> Iterator[Ledger]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{path}.lock", timeout=0))
            results, journal = (stack.enter_context(Path(name).open("a+b")) for name in (path, f"{path}.journal"))
        except Timeout:
            raise ChoiceError(f"Another run is writing {path}.") from None
        except OSError as error:
            raise ChoiceError(f"{path} cannot be written: {error.strerror}.") from None
        yield Ledger(results, journal, purpose, header)
