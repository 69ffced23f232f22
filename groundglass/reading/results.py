"""What the reader answers. The page, the API and the command line all show these."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from groundglass.errors import Refusal
from groundglass.imaging.studies import Patient, Skipped

Coverage = Literal["whole", "partial", "slice"]
Probabilities = dict[str, float]
Polygon = list[int]
"""x, y, x, y, … in the slice's pixels. Filled by the even-odd rule, a list of them leaves holes open."""


@dataclass(frozen=True)
class Outlines:
    lung: list[Polygon]
    opacity: list[Polygon]


@dataclass(frozen=True)
class SliceReading:
    index: int
    file: str
    scored: bool
    position_mm: float | None = None
    probabilities: Probabilities | None = None
    informative: bool | None = None
    involvement_percent: float | None = None
    outlines: Outlines | None = None


@dataclass(frozen=True)
class MemberReading:
    name: str
    weight: float
    probabilities: Probabilities
    vote: str


@dataclass(frozen=True)
class Decision:
    """The verdict at one operating point."""

    name: str
    verdict: str
    summary: str
    doubt: str | None = None
    threshold: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None


@dataclass(frozen=True)
class Involvement:
    percent: float
    lung_ml: int | None = None
    opacity_ml: int | None = None


@dataclass(frozen=True)
class SeriesRead:
    description: str
    oriented: bool
    """Whether the patient's right is known to be on the picture's left."""
    uid: str | None = None
    number: int | None = None


@dataclass(frozen=True)
class KeySlice:
    """A slice that counted much. A reading's first is the one that counted most."""

    index: int
    width: int
    height: int
    image: str
    """A JPEG data URL."""
    activation: str | None = None
    """A PNG data URL to lay over it: the class activation map of a model that has no outlines of its own."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    id: str | None = None
    """In the deployed app's history."""
    source: str
    status: Literal["read"] = "read"
    model: str
    model_version: str
    model_hash: str
    """The SHA-256 of the model's file, or of each of its files."""
    finder_version: str
    verdict: str
    summary: str
    probabilities: Probabilities
    positive: str
    prevalence: float
    operating_point: Decision
    operating_points: list[Decision]
    marked_opacity: bool
    involvement_percent: float
    involvement: dict[Literal["both", "right", "left"], Involvement]
    coverage: Coverage
    unread_images: int = 0
    """How many of the series' images were damaged or missing."""
    patient: Patient | None = None
    series: SeriesRead
    members: list[MemberReading]
    key_slices: list[KeySlice]
    slices: list[SliceReading]
    skipped: list[Skipped]
    notes: list[str]
    meaning: str
    small_print: str


@dataclass(frozen=True, kw_only=True)
class Refused:
    id: str | None = None
    source: str
    status: Literal["refused"] = "refused"
    reason: str
    message: str
    patient: Patient | None = None
    skipped: tuple[Skipped, ...] = ()

    @classmethod
    def of(cls, source: str, refusal: Refusal) -> "Refused":
        return cls(source=source, reason=refusal.reason.value, message=refusal.message)


Result = Reading | Refused
_ADAPTER: TypeAdapter[Result] = TypeAdapter(Result)


def as_json(result: Result) -> Any:
    """Plain values, without the fields that do not apply."""
    return _ADAPTER.dump_python(result, mode="json", exclude_none=True)


def from_json(text: bytes) -> Result:
    return _ADAPTER.validate_json(text)
