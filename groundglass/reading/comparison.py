"""Follow-up: how a patient's opacities changed between two studies."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from groundglass.errors import ChoiceError
from groundglass.imaging.studies import Patient
from groundglass.reading.results import Lungs, Reading, Result, Side, ZoneName

PLACEHOLDER = re.compile(
    r"(anon(ym[a-z]*)?|de-?identified|removed|unknown|none|null|n/?a|no|not|id|name|patient|test|x|0|[\W_])*|123\d*"
)
"""What anonymisers and hurried staff write for everyone."""
SHORTEST_LONE_ID = 4
"""With no name beside it, a shorter id is a count that starts again in every export."""


@dataclass(frozen=True)
class Change:
    """In the opaque share of both lungs, of one, or of one zone."""

    side: Lungs | Side
    zone: ZoneName | None
    before: float
    after: float
    points: float
    """`after` less `before`, in percentage points."""
    before_ml: int | None = None
    after_ml: int | None = None


@dataclass(frozen=True)
class Comparison:
    prior_date: str
    days: int
    involvement: dict[Lungs, Change]
    zones: list[Change]
    """Empty unless both readings have zones."""
    same_model: bool
    """Otherwise some of the change may be the models'."""


def same_patient(one: Patient | None, other: Patient | None) -> bool:
    """Whether they are known to be: a real id and the name agree, and no birth date says otherwise."""
    if not (one and other) or _placeholder(one.id) or (_placeholder(one.name) and len(one.id) < SHORTEST_LONE_ID):
        return False
    born = {patient.birth_date for patient in (one, other)} - {None}
    return (one.id, one.name.casefold()) == (other.id, other.name.casefold()) and len(born) <= 1


def objection(prior: Reading, current: Reading) -> str | None:
    """Why `prior` cannot be what `current` is compared with."""
    if not same_patient(prior.patient, current.patient):
        return "These studies are not known to be of one patient."
    (first, first_time), (second, second_time) = _when(prior), _when(current)
    if not (first and second and (first < second or (first == second and "" < first_time < second_time))):
        return "The prior study is not known to be the earlier one."
    if prior.coverage != "whole" or current.coverage != "whole":
        return "Opacity can be compared only where the whole lungs were read in both studies."
    return None


def prior_of(reading: Reading, results: Iterable[Result]) -> Reading | None:
    """The latest of `results` that it can be compared with."""
    earlier = (other for other in results if other.status == "read" and not objection(other, reading))
    return max(earlier, key=_when, default=None)


def compare(prior: Reading, current: Reading) -> Comparison:
    """The change in opacity, overall, by lung and by zone. Raises ChoiceError if they cannot be compared."""
    if why := objection(prior, current):
        raise ChoiceError(why)
    first, second = _when(prior)[0], _when(current)[0]
    assert first and second
    involvement = {
        side: Change(side, None, *_moved(was.percent, now.percent), was.opacity_ml, now.opacity_ml)
        for side, now in current.involvement.items()
        if (was := prior.involvement.get(side))
    }
    pairs = zip(prior.zones or (), current.zones or (), strict=False)
    zones = [Change(now.side, now.zone, *_moved(was.percent, now.percent)) for was, now in pairs]
    same_model = (prior.model_hash, prior.finder_version) == (current.model_hash, current.finder_version)
    return Comparison(first.isoformat(), (second - first).days, involvement, zones, same_model)


def _moved(before: float, after: float) -> tuple[float, float, float]:
    return before, after, round(after - before, 1)


def _placeholder(text: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(text.casefold()))


def _when(reading: Reading) -> tuple[date | None, str]:
    with contextlib.suppress(ValueError):
        if reading.patient:
            return date.fromisoformat(reading.patient.study_date), reading.study_time or ""
    return None, ""
