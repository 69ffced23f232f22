"""Instances on disk, from their acknowledgement until their study is in the history.

Each step is a rename, so a kill leaves a study whole in one place:
arriving/ (one file, being written) → gathering/ (a folder a study) → reading/ → finished/ (being deleted).
"""

import hashlib
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from groundglass.errors import SetupError


@dataclass(frozen=True)
class Batch:
    """What one caller sent of one study before it went quiet."""

    folder: Path

    @property
    def caller(self) -> str:
        return bytes.fromhex(self.folder.name.partition("-")[0]).decode()

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.dcm"))

    def begin(self) -> int:
        """How many times reading it has been begun and not come to an end, this time included."""
        with (self.folder / "begun").open("ab") as marks:
            marks.write(b".")
            return marks.tell()

    def put_off(self) -> None:
        (self.folder / "begun").unlink()


class PacsSpool:
    def __init__(self, root: Path) -> None:
        stages = [root / name for name in ("arriving", "gathering", "reading", "finished")]
        self._arriving, self._gathering, self._reading, self._finished = stages
        try:
            for folder in (root, *stages):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            self._owner = FileLock(root / "lock", timeout=0, thread_local=False)
            self._owner.acquire()
        except Timeout:
            raise SetupError(f"Another listener is using {root}. Give each its own GROUNDGLASS_PACS_SPOOL.") from None
        except OSError as error:
            raise SetupError(f"{root} cannot be written: {error.strerror}. Set GROUNDGLASS_PACS_SPOOL.") from None
        for unfinished in (self._arriving, self._finished):
            shutil.rmtree(unfinished)
            unfinished.mkdir(0o700)
        _sync(root)
        self._moving = threading.Lock()
        self._last_heard = dict.fromkeys(self._gathering.iterdir(), time.monotonic())

    def write(self, parts: Iterable[bytes | memoryview]) -> Path:
        path = self._arriving / uuid.uuid4().hex
        try:
            with path.open("wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return path

    def accept(self, written: Path, caller: str, study: str, instance: str) -> None:
        """Once this returns, the instance survives a power cut. One that is sent twice replaces itself."""
        folder = self._gathering / f"{caller.encode().hex()}-{_digest(study)}"
        with self._moving:
            if not folder.exists():
                folder.mkdir()
                _sync(self._gathering)
            self._last_heard[folder] = time.monotonic()
            written.replace(folder / f"{_digest(instance)}.dcm")
            _sync(folder)

    def quiet(self, seconds: float) -> list[Batch]:
        """Oldest first, those that a killed listener left included."""
        with self._moving:
            for folder in [folder for folder, at in self._last_heard.items() if time.monotonic() - at >= seconds]:
                folder.rename(self._reading / f"{folder.name}-{time.time_ns()}")
                del self._last_heard[folder]
        return [Batch(folder) for folder in sorted(self._reading.iterdir(), key=lambda path: path.name.split("-")[-1])]

    def remove(self, batch: Batch) -> None:
        gone = batch.folder.rename(self._finished / batch.folder.name)
        _sync(self._reading)
        shutil.rmtree(gone)


def _digest(uid: str) -> str:
    """A UID is the sender's text, and no part of a path."""
    return hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:32]


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
