"""One row of a data set: a labelled slice or a labelled study."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

from groundglass.arrays import Array, Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.files import Spool, files_at
from groundglass.imaging.studies import Series, Study
from groundglass.imaging.upload import sort_upload
from groundglass.imaging.volume import Slice
from groundglass.settings import read_settings

_settings = cache(read_settings)


@dataclass(frozen=True)
class Sample:
    path: Path
    """A picture or a DICOM slice; or a study's folder, archive or volume file."""
    label: str
    source: str
    """The data set's name."""
    patient: str = ""
    split: str = ""
    finding: str = ""
    grade: str = ""
    lung_mask: Path | None = None
    opacity_mask: Path | None = None
    rescale: tuple[float, float] | None = None
    """Slope and intercept from grey levels to Hounsfield units, for a picture not yet windowed."""
    study: bool = False
    """Whether `path` is known to hold a whole study."""
    place: tuple[int, int, int] = (0, 0, 0)
    """Which study, series and slice of `path` is meant, once a study has been cut into slices."""

    @property
    def scan(self) -> str:
        """Shared by the slices of one volume, whose names differ only in their last number."""
        return str(self.path.with_name(self.path.stem.rstrip("0123456789") + "_"))

    @property
    def patient_is_block(self) -> bool:
        """Whether `patient` is only a run of consecutive files."""
        return "-block-" in self.patient

    def grey(self) -> Grey:
        """The slice exactly as the app would see it. Raises a refusal."""
        studies, _ = _last_opened(replace(self, place=(0, 0, 0)), self.path.stat().st_mtime_ns)
        study, series, index = self.place
        return series_of(studies[study])[series].volume.slices[index].grey()


@contextlib.contextmanager
def opened(samples: Sequence[Sample]) -> Iterator[list[Study]]:
    """The samples as one upload, with its pictures as one study. Raises a refusal if there is nothing in it."""
    with Spool() as spool:
        yield _sorted(samples, spool)


def series_of(study: Study) -> tuple[Series, ...]:
    """Raises the study's refusal if it has none."""
    if not study.series:
        raise Refusal(Reason(study.skipped[0].reason), study.skipped[0].message)
    return study.series


@lru_cache(maxsize=1)
def _last_opened(sample: Sample, modified: int) -> tuple[list[Study], Spool]:
    """A study's slices are asked for one after another, and sorting its files for each would take far longer."""
    return _sorted([sample], spool := Spool()), spool


def _sorted(samples: Sequence[Sample], spool: Spool) -> list[Study]:
    if not all(sample.path.exists() for sample in samples):
        raise Refusal(Reason.EMPTY, "There is no such file or folder.")
    files = [file for sample in samples for file in files_at(sample.path)]
    studies = sort_upload(files, _settings(), spool, one_study=True)
    rescale = samples[0].rescale
    return [_rescaled(study, *rescale) if rescale and not study.patient else study for study in studies]


def _rescaled(study: Study, slope: float, intercept: float) -> Study:
    def hounsfield(item: Slice) -> Array:
        return (item.grey() * slope + intercept).astype("float32")

    def rescaled(series: Series) -> Series:
        slices = tuple(replace(item, hounsfield=partial(hounsfield, item)) for item in series.volume.slices)
        return replace(series, volume=replace(series.volume, slices=slices))

    return replace(study, series=tuple(map(rescaled, study.series)))
