"""Studies and their series: what the reader is handed."""

from dataclasses import dataclass, field

from groundglass.errors import Refusal
from groundglass.imaging.volume import Volume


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
    birth_date: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Series:
    volume: Volume
    uid: str | None = None
    number: int | None = None
    description: str = ""
    skipped: tuple[Skipped, ...] = ()
    unread: int = 0
    """Images that are, or may be, its own and could not even be placed in the volume."""

    def passed_over(self, reason: str, message: str) -> Skipped:
        return Skipped(self.volume.slices[0].file, reason, message, self.uid, self.number, self.description)


@dataclass(frozen=True)
class Study:
    source: str
    series: tuple[Series, ...]
    """The axial series, best first. With none, `skipped` says why, the weightiest cause first."""
    patient: Patient | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    accession: str = ""
    age: int | None = None
    """The patient's, in whole years."""
    uid: str = ""
    time: str = ""
    """Of day, as HH:MM."""
