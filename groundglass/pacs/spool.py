"""Instances on disk, from their acknowledgement until their study is in the history and its grace period is over.

Each step is a rename, so a kill leaves every instance in one place:
arriving/ (one file, being written) → gathering/ (a folder a study) → reading/ → kept/ → finished/ (being deleted).
"""

import contextlib
import hashlib
import logging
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

log = logging.getLogger(__name__)
ROOM_BYTES = 2**30
"""Studies that were read make way early if less than this is free, or less than a tenth of a small disk."""


@dataclass(frozen=True)
class Batch:
    """What one caller sent of one study before it went quiet."""

    folder: Path
    kept: Path
    """Where that caller's earlier instances of the study are, if any."""

    @property
    def caller(self) -> str:
        return bytes.fromhex(self.folder.name.partition("-")[0]).decode()

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*.dcm"))

    @property
    def with_earlier_files(self) -> list[Path]:
        """Of an instance that came twice, the later copy."""
        return list({path.name: path for path in (*sorted(self.kept.glob("*.dcm")), *self.files)}.values())

    def begin(self) -> int:
        """How many times reading it has been begun and not come to an end, this time included.

        The count is a file's length, and takes no room. A disk too full even for that is emptied only by reading on.
        """
        try:
            with (self.folder / "begun").open("ab") as marks:
                return marks.truncate(marks.tell() + 1)
        except OSError:
            return 1

    def put_off(self) -> None:
        with contextlib.suppress(OSError):
            (self.folder / "begun").unlink()


class PacsSpool:
    def __init__(self, root: Path) -> None:
        stages = [root / name for name in ("arriving", "gathering", "reading", "kept", "finished")]
        self._arriving, self._gathering, self._reading, self._kept, self._finished = stages
        try:
            for folder in (root, *stages):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            self._owner = FileLock(root / "lock", timeout=0, thread_local=False)
            self._owner.acquire()
        except Timeout:
            raise SetupError(f"Another listener is using {root}. Give each its own GROUNDGLASS_PACS_SPOOL.") from None
        except OSError as error:
            raise SetupError(f"{root} cannot be written: {error.strerror}. Set GROUNDGLASS_PACS_SPOOL.") from None
        for unfinished in self._arriving.iterdir():
            unfinished.unlink()
        _sync(root)
        self._moving = threading.Lock()
        self._last_heard = dict.fromkeys(self._gathering.iterdir(), time.monotonic())
        self.fault: str | None = None
        """Why the last instance was not taken, until there is reason to think that the next will be."""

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
        """Oldest first, those that a killed listener left included. A study's later batch waits for its earlier."""
        with self._moving:
            for folder in [folder for folder, at in self._last_heard.items() if time.monotonic() - at >= seconds]:
                folder.rename(self._reading / f"{folder.name}-{time.time_ns()}")
                del self._last_heard[folder]
        batches: dict[str, Batch] = {}
        for folder in sorted(self._reading.iterdir(), key=lambda path: path.name.rpartition("-")[2]):
            study = folder.name.rpartition("-")[0]
            batches.setdefault(study, Batch(folder, self._kept / study))
        return list(batches.values())

    def keep(self, batch: Batch) -> None:
        """Once it is in the history: to be read again if more of its study comes. That starts the grace period anew."""
        batch.put_off()
        if batch.kept.exists():
            for path in batch.files:
                path.replace(batch.kept / path.name)
            _sync(batch.kept)
            self._remove(batch.folder)
        else:
            batch.folder.rename(batch.kept)
            _sync(self._kept)
        os.utime(batch.kept)

    def tidy(self, grace_seconds: float) -> None:
        """Remove the kept studies that are past their grace period, and as many more as the disk needs."""
        for folder in self._finished.iterdir():
            shutil.rmtree(folder)
        with self._moving:
            awaited = {folder.name for folder in self._last_heard}
        awaited |= {folder.name.rpartition("-")[0] for folder in self._reading.iterdir()}
        for folder in sorted(self._kept.iterdir(), key=lambda path: (path.name in awaited, path.stat().st_mtime)):
            if folder.name not in awaited and time.time() - folder.stat().st_mtime >= grace_seconds:
                self._remove(folder)
            elif not self._has_room():
                log.warning("The spool's disk is nearly full. A study that was read leaves it before its time.")
                self._remove(folder)
        if self.fault and self._has_room():
            with contextlib.suppress(OSError):
                self.write([b"."]).unlink()
                self.fault = None

    def _has_room(self) -> bool:
        disk = shutil.disk_usage(self._kept)
        return disk.free >= min(ROOM_BYTES, disk.total // 10)

    def _remove(self, folder: Path) -> None:
        gone = folder.rename(self._finished / folder.name)
        _sync(folder.parent)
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
