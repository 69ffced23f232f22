"""Studies, their series and their slices: what the reader is handed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from groundglass.arrays import Grey
from groundglass.errors import Refusal

if TYPE_CHECKING:
    from groundglass.imaging.frames import Frame


@dataclass(frozen=True)
class Skipped:
    """A file that was not read, or a whole series, named by its first file."""

    file: str
    reason: str
    message: str
    series: str | None = None
    number: int | None = None
    description: str | None = None

    @classmethod
    def refused(cls, file: str, refusal: Refusal) -> "Skipped":
        return cls(file, refusal.reason.value, refusal.message)


@dataclass(frozen=True)
class Patient:
    name: str
    id: str
    study_date: str


@dataclass(frozen=True)
class Slice:
    file: str
    position: float | None
    """Millimetres towards the head."""
    load: Callable[[], Grey]
    """Decodes the slice, in the standard view where that is known. Raises a refusal if it is damaged."""
    pixel_area: float | None = None
    """Square millimetres."""
    frame: "Frame | None" = None
    """Where a DICOM slice came from."""


@dataclass(frozen=True)
class Series:
    slices: tuple[Slice, ...]
    """From head to foot where positions are known."""
    oriented: bool = False
    """Whether a header vouches for the plane and the sides. Otherwise the guard judges each slice."""
    uid: str | None = None
    number: int | None = None
    description: str = ""
    skipped: tuple[Skipped, ...] = ()

    def passed_over(self, reason: str, message: str) -> Skipped:
        return Skipped(self.slices[0].file, reason, message, self.uid, self.number, self.description)


@dataclass(frozen=True)
class Study:
    source: str
    series: tuple[Series, ...]
    """The axial series, best first. With none, `skipped` says why, the weightiest cause first."""
    patient: Patient | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    accession: str = ""
