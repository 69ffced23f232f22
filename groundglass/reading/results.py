"""What the reader answers. The page, the API and the command line all show these."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter

from groundglass.errors import Refusal
from groundglass.imaging.studies import Patient, Skipped

Coverage = Literal["whole", "partial", "slice"]
Side = Literal["right", "left"]
Lungs = Literal["both", "right", "left"]
ZoneName = Literal["upper", "middle", "lower"]
Category = Literal["typical", "indeterminate", "atypical", "negative"]
SIDES: tuple[Side, ...] = ("right", "left")
ZONES: tuple[ZoneName, ...] = ("upper", "middle", "lower")
Probabilities = dict[str, float]
Polygon = list[int]
"""x, y, x, y, … in the slice's pixels. Filled by the even-odd rule, a list of them leaves holes open."""


@dataclass(frozen=True)
class Outlines:
    lung: list[Polygon]
    opacity: list[Polygon]
    lesions: list[int] | None = None
    """For each polygon of `opacity`, the number of its lesion."""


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
    lesions: dict[int, float] | None = None
    """The percentage of this slice's lung that each lesion fills, by its number."""
    instance_number: int | None = None
    frame: int | None = None
    """From 1, in a DICOM file of several frames."""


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
    category: Category | None = None
    grade: str | None = None
    """These two follow from the verdict. They are the reading's own when it stands at this point."""


@dataclass(frozen=True)
class Involvement:
    percent: float
    lung_ml: int | None = None
    opacity_ml: int | None = None
    ground_glass_ml: int | None = None
    consolidation_ml: int | None = None
    lung_share: float | None = None
    """Of both lungs, from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """An opacity that is connected in 3D, within one lung."""

    number: int
    """From 1, largest first. An edit does not change it."""
    side: Side | None = None
    zone: ZoneName | None = None
    """The one that holds most of it."""
    zone_shares: dict[ZoneName, float] | None = None
    percent: float
    """Of both lungs, as far as they were read."""
    ml: float | None = None
    diameter_mm: int | None = None
    """The longest span of its largest piece on its key slice."""
    mean_hu: int | None = None
    consolidation: float | None = None
    """Its share from −200 HU up. The rest is ground glass."""
    peripheral: float
    """Its share in the outer third of the lung."""
    key_slice: int
    """The index in `slices` of its widest section."""
    x: int
    y: int
    """A pixel of it on that slice."""


@dataclass(frozen=True)
class Zone:
    """A third of one lung's height."""

    side: Side
    zone: ZoneName
    percent: float
    score: int
    """0 for no opacity, then 1 to 4 by quarters."""
    lung_share: float
    """Of both lungs, from 0 to 1."""


@dataclass(frozen=True)
class Severity:
    score: int
    """The sum of the zones', out of 24."""
    grade: str | None = None
    """CT-0 to CT-4, by quarters of the worse lung. Left out where the verdict is negative and there are opacities."""


@dataclass(frozen=True)
class SeriesRead:
    description: str
    oriented: bool
    """Whether the patient's right is known to be on the picture's left."""
    uid: str | None = None
    number: int | None = None
    step_mm: float | None = None
    """From one slice to the next."""
    hounsfield: bool | None = None
    """False for pictures, which hold only the lung window's greys."""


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
    involvement: dict[Lungs, Involvement]
    category: Category | None = None
    lesions: list[Lesion] | None = None
    zones: list[Zone] | None = None
    severity: Severity | None = None
    edited: bool = False
    """A clinician rejected lesions. The measurements leave those out; the verdict is still the model's."""
    rejected_lesions: list[Lesion] | None = None
    coverage: Coverage
    unread_images: int = 0
    """How many of the series' images were damaged or missing."""
    patient: Patient | None = None
    study_time: str | None = None
    """As HH:MM."""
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
