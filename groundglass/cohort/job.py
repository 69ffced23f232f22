"""One upload's reading, as a task that any process can carry out."""

import threading
from dataclasses import dataclass
from pathlib import Path

from groundglass.errors import ChoiceError, SetupError
from groundglass.imaging.files import Spool, as_text, files_at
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
    """No result, for a cause that is not the scan's. Returned, since Dask logs the paths of a task that raises."""

    message: str


@dataclass(frozen=True)
class Job:
    choices: Choices
    versions: tuple[str, str]
    """Of the model and the lung finder: every machine must have the same."""
    folder: Path
    """Where the command was given."""
    dicom_out: Path | None

    def __call__(self, upload: Upload, reader: Reader | None = None) -> list[Result] | Failure:
        try:
            return self._read(upload, reader or self._reader())
        except (ChoiceError, SetupError) as error:
            return Failure(str(error))
        except OSError as error:
            return Failure(f"{error.strerror}.")
        except Exception as error:
            return Failure(f"The reading failed with {type(error).__name__}.")

    def _read(self, upload: Upload, reader: Reader) -> list[Result]:
        with Spool() as spool:
            files = (file for path in upload for file in files_at(self.folder / path, path))
            source = as_text(upload[0])
            return [self._finished(examined) for examined in reader.examine(source, files, self.choices, spool)]

    def _finished(self, examined: Examined) -> Result:
        if self.dicom_out:
            from groundglass.pacs.results import with_results

            examined, files = with_results(examined)
            for name, content in files.items():
                (path := self.folder / self.dicom_out / name).parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_suffix(f".{threading.get_native_id()}.partial")
                partial.write_bytes(content)
                partial.replace(path)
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
