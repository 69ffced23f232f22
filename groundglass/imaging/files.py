"""The files of an upload, wherever their bytes are: on disk, in an archive, or in a request's spool."""

import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Self

SYSTEM_FOLDERS = {
    "lost+found",
    "System Volume Information",
    "$RECYCLE.BIN",
    ".Trashes",
    ".Spotlight-V100",
    ".fseventsd",
}
"""At the top of a drive, and closed to its users."""
LEAST_FREE_BYTES = 2**28


@dataclass(frozen=True)
class File:
    origin: str
    """What the user handed over: a file, a folder or a zip."""
    inner: str
    """The path within the origin; empty for the origin itself."""
    size: int
    open: Callable[[], IO[bytes]]
    streamed: bool = False
    """Seeking means unpacking again from the start."""
    beside: Callable[[str], "File | None"] | None = None
    """For a file on disk that was handed over alone: its neighbour of that name, which may hold its voxels."""

    @property
    def name(self) -> str:
        return self.inner or self.origin.rpartition("/")[2]

    @property
    def path(self) -> str:
        return f"{self.origin}/{self.inner}" if self.inner else self.origin


class _Reader(io.RawIOBase):
    """Holds no descriptor, so any number may be open at once."""

    name = ""
    """pydicom asks for it."""

    def __init__(self, read_at: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read_at, self._start, self._size, self._position = read_at, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._position)
        data = self._read_at(self._start + self._position, wanted) if wanted > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _open(read_at: Callable[[int, int], bytes], start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Reader(read_at, start, size), 2**15)


class Spool:
    """One unlinked temporary file for all of a request's bytes. Nothing outlives it, even after a kill."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()

    def write(self, data: bytes) -> int:
        with self._lock:
            self._file.seek(self.size)
            self.size += self._file.write(data)
        return len(data)

    def keep(self, data: bytes) -> Callable[[], bytes]:
        """Write the bytes, and give what reads them back. They stay in memory where the disk is nearly full."""
        if shutil.disk_usage(tempfile.gettempdir()).free < LEAST_FREE_BYTES:
            return lambda: data
        with self._lock:
            start = self.size
            self.write(data)
        return partial(self._read_at, start, len(data))

    def file(self, origin: str, inner: str, start: int, size: int) -> File:
        return File(origin, inner, size, partial(_open, self._read_at, start, size))

    def _read_at(self, position: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(position)
            return self._file.read(length)


def files_at(path: Path, typed: Path | None = None) -> Iterator[File]:
    """A file, or every file below a folder. Results name it as it was `typed`.

    Raises OSError for a folder that cannot be listed, which would otherwise be missing in silence.
    """
    origin = as_text(typed or path)
    if not path.is_dir():
        yield replace(_on_disk(path, origin, ""), beside=partial(_beside, path, origin))
        return
    seen = set()
    for folder, folders, names in os.walk(path, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if name not in SYSTEM_FOLDERS]
        for name in names:
            if (file := Path(folder, name)).is_file():
                yield _on_disk(file, origin, as_text(file.relative_to(path)))


def _raise(error: OSError) -> None:
    raise error


def _beside(path: Path, origin: str, name: str) -> File | None:
    """The name is the file's own claim, so it may lead to no other folder."""
    if name in os.listdir(path.parent) and (path.parent / name).is_file():  # noqa: PTH208
        return _on_disk(path.parent / name, origin, "")
    return None


def _on_disk(path: Path, origin: str, inner: str) -> File:
    def read_at(position: int, length: int) -> bytes:
        with path.open("rb", buffering=0) as file:
            file.seek(position)
            return file.read(length)

    size = path.stat().st_size
    return File(origin, inner, size, partial(_open, read_at, 0, size))


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """A kill leaves no half-written file under this name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{threading.get_native_id()}.partial")
    with unfinished.open("wb") as file:
        file.writelines(pieces)
    unfinished.replace(path)


def as_text(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="replace")
