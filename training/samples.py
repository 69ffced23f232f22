"""One labelled image of a data set."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from groundglass.arrays import Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.files import Spool, files_at
from groundglass.imaging.studies import Patient
from groundglass.imaging.upload import sort_upload
from groundglass.imaging.window import lung_window
from groundglass.settings import read_settings

_settings = cache(read_settings)


@dataclass(frozen=True)
class Sample:
    path: Path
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

    @property
    def scan(self) -> str:
        """Shared by the slices of one volume, whose names differ only in their last number."""
        return str(self.path.with_name(self.path.stem.rstrip("0123456789") + "_"))

    @property
    def patient_is_block(self) -> bool:
        """Whether `patient` is only a run of consecutive files."""
        return "-block-" in self.patient

    def grey(self) -> Grey:
        return self.read()[0]

    def read(self) -> tuple[Grey, Patient | None]:
        """The slice exactly as the app would see it, and whom its header names. Raises a refusal."""
        if not self.path.is_file():
            raise Refusal(Reason.EMPTY, "There is no such file.")
        with Spool() as spool:
            studies = sort_upload(files_at(self.path), _settings(), spool)
            slices = [item for study in studies for series in study.series for item in series.volume.slices]
            if not slices:
                raise Refusal(Reason(studies[0].skipped[0].reason), studies[0].skipped[0].message)
            if len(slices) > 1:
                raise Refusal(Reason.UNSUPPORTED, "This file holds several slices; a data set needs one file a slice.")
            grey, patient = slices[0].grey(), studies[0].patient
        if self.rescale and not patient:
            grey = lung_window(grey * self.rescale[0] + self.rescale[1])
        return grey, patient
