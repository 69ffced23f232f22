"""One upload's reading, as a task that any process can carry out."""

import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

from groundglass.errors import ChoiceError, SetupError, machine_fault
from groundglass.imaging.files import Spool, as_text, files_at, write_whole
from groundglass.reading.label_map import LabelMaps
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.settings import read_settings

Upload = tuple[Path, ...]
"""As the user typed them."""

_readers: dict[tuple[str, ...], Reader] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Failure:
    """No result, for a cause that is not the scan's."""

    message: str
    usage: bool = False
    """The command or a setting is at fault, rather than the machine or this program."""
    frames: str = ""
    """Where this program crashed."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """Only our own errors are quoted, since another's text may hold patient data."""
        if isinstance(error, ChoiceError | SetupError):
            return cls(str(error), usage=True)
        if fault := machine_fault(error):
            path = getattr(error, "filename", None)
            return cls(f"{path}: {fault}" if path else fault)
        frames = "".join(traceback.format_tb(error.__traceback__))
        return cls(f"Groundglass crashed with {type(error).__name__}, which is a bug.", frames=frames)


@dataclass(frozen=True)
class Job:
    choices: Choices
    versions: tuple[str, str]
    """Of the model and the lung finder: every machine must have the same."""
    folder: Path
    """Where the command was given."""
    dicom_out: Path | None
    masks_out: Path | None

    def read(self, upload: Upload, reader: Reader) -> list[Result]:
        maps = LabelMaps(self.folder / self.masks_out) if self.masks_out else None
        with Spool() as spool:
            files = (file for path in upload for file in files_at(self.folder / path, path))
            source = as_text(upload[0])
            return [self._finished(item, maps) for item in reader.examine(source, files, self.choices, spool)]

    def on_worker(self, upload: Upload) -> list[Result] | Failure:
        """An error is handed back, since Dask would log it, with its text and the upload's paths."""
        try:
            return self.read(upload, self._reader())
        except Exception as error:
            return Failure.of(error)

    def _finished(self, examined: Examined, maps: LabelMaps | None) -> Result:
        if maps:
            maps.write(examined)
        if self.dicom_out:
            from groundglass.pacs.results import with_results

            examined, files = with_results(examined)
            for name, content in files.items():
                write_whole(self.folder / self.dicom_out / name, content)
        return examined.result

    def _reader(self) -> Reader:
        """A cluster's worker loads the models once, under its own settings."""
        key = (self.choices.model, *self.versions)
        with _loading:
            if key not in _readers:
                reader = Reader(read_settings(), only=self.choices.model)
                if versions_of(reader, self.choices.model) != self.versions:
                    raise SetupError("A worker has another version of the model or of the lung finder.")
                _readers.clear()
                _readers[key] = reader
            return _readers[key]


def versions_of(reader: Reader, model: str) -> tuple[str, str]:
    return reader.classifiers[model].manifest.version, reader.finder.manifest.version
