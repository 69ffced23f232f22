"""The Python API. docs/python.md shows it at work."""

import os
from collections.abc import Iterator
from pathlib import Path

from numpy.typing import ArrayLike

from groundglass.errors import Refusal
from groundglass.imaging.files import Spool, as_text, files_at
from groundglass.imaging.upload import study_of_volume
from groundglass.imaging.volume import Volume
from groundglass.models.store import DEFAULT
from groundglass.reading import reader
from groundglass.reading.comparison import compare
from groundglass.reading.findings import reject
from groundglass.reading.label_map import LabelMaps
from groundglass.reading.report import report
from groundglass.reading.results import Reading, Refused
from groundglass.reading.study import Examined
from groundglass.settings import Settings, read_settings

__all__ = ["Reader", "Reading", "Refused", "Volume", "compare", "read", "reject", "report"]

StrPath = str | os.PathLike[str]
Scan = StrPath | Volume | ArrayLike
ARRAY = "array"


class Reader:
    """Keeps a model loaded, to read many scans. Safe to share between threads; make it after any fork."""

    def __init__(self, model: str = DEFAULT, settings: Settings | None = None) -> None:
        """Without `settings`, they come from the GROUNDGLASS_ environment variables."""
        self._model = model
        self._reader = reader.Reader(settings or read_settings(), only=model, guest=True)

    def read(
        self,
        scan: Scan,
        affine: ArrayLike | None = None,
        *,
        one_study: bool = False,
        series: str | int | None = None,
        operating_point: str | None = None,
        threshold: float | None = None,
        masks_out: StrPath | None = None,
    ) -> list[Reading | Refused]:
        """Read a file, a folder, a `Volume`, or an array of Hounsfield units with its `affine`.

        Gives one result for each study. The options are those of `groundglass read`.
        """
        if affine is not None and isinstance(scan, str | os.PathLike | Volume):
            raise ValueError("An affine goes with an array. A file or a Volume has its own.")
        chosen = None if series is None else str(series)
        choices = reader.Choices(self._model, one_study, chosen, operating_point, threshold)
        results, maps = [], None if masks_out is None else LabelMaps(Path(masks_out))
        with Spool() as spool:
            for examined in self._examine(scan, affine, choices, spool):
                results.append(examined.result)
                if maps:
                    maps.write(examined)
        return results

    def _examine(
        self, scan: Scan, affine: ArrayLike | None, choices: reader.Choices, spool: Spool
    ) -> Iterator[Examined]:
        if isinstance(scan, str | os.PathLike):
            yield from self._reader.examine(as_text(path := Path(scan)), files_at(path), choices, spool)
            return
        study_reader = self._reader.study_reader(choices)
        try:
            volume = scan if isinstance(scan, Volume) else Volume.from_array(scan, affine, ARRAY)
        except Refusal as refusal:
            yield Examined(Refused.of(ARRAY, refusal))
        else:
            study = study_of_volume(volume.slices[0].file, volume)
            yield study_reader.read(study, study.series)


def read(
    scan: Scan,
    affine: ArrayLike | None = None,
    *,
    model: str = DEFAULT,
    one_study: bool = False,
    series: str | int | None = None,
    operating_point: str | None = None,
    threshold: float | None = None,
    masks_out: StrPath | None = None,
) -> list[Reading | Refused]:
    """Load a model and read one scan with it, as `Reader.read` does. For several scans, keep a `Reader`."""
    return Reader(model).read(
        scan,
        affine,
        one_study=one_study,
        series=series,
        operating_point=operating_point,
        threshold=threshold,
        masks_out=masks_out,
    )
