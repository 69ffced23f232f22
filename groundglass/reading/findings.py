"""What follows from a reading's lesions and its verdict: involvement, zones, severity and category.

All of it is made from the reading's own fields, so a stored reading can be edited without its scan.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from groundglass.errors import ChoiceError
from groundglass.models.manifest import INDETERMINATE
from groundglass.reading.results import (
    Category,
    Decision,
    Involvement,
    Lesion,
    Outlines,
    Reading,
    Severity,
    SliceReading,
    Zone,
)


def totalled(reading: Reading) -> Reading:
    """With every total made anew from its lesions."""
    lesions, lung_ml = reading.lesions or [], reading.involvement["both"].lung_ml
    involvement = {
        side: _involvement(part, [lesion for lesion in lesions if side in ("both", lesion.side)], lung_ml)
        for side, part in reading.involvement.items()
    }
    zones = reading.zones and [_zone(zone, lesions) for zone in reading.zones]
    reading = replace(
        reading,
        involvement=involvement,
        involvement_percent=involvement["both"].percent,
        zones=zones,
        severity=Severity(sum(zone.score for zone in zones)) if zones else None,
    )
    points = [_judged(reading, point) for point in reading.operating_points]
    return at_point(replace(reading, operating_points=points), _judged(reading, reading.operating_point))


def at_point(reading: Reading, decision: Decision) -> Reading:
    """The reading as it stands at one of its operating points."""
    return replace(
        reading,
        operating_point=decision,
        verdict=decision.verdict,
        summary=decision.summary,
        category=decision.category,
        severity=reading.severity and replace(reading.severity, grade=decision.grade),
    )


def reject(reading: Reading, numbers: Collection[int]) -> Reading:
    """The reading without the lesions that have these numbers, marked as `edited`.

    Its measurements, outlines and report follow, and so do the masks of an `Examined` that holds it. The verdict,
    the category and the probabilities stay the model's. To take a rejection back, start again from the first reading.
    """
    lesions = [*(reading.lesions or ()), *(reading.rejected_lesions or ())]
    if unknown := set(numbers) - {lesion.number for lesion in lesions}:
        raise ChoiceError(f"This reading has no lesion numbered {min(unknown)}.")
    if not numbers:
        return reading
    gone = {*numbers, *(lesion.number for lesion in reading.rejected_lesions or ())}
    lesions.sort(key=lambda lesion: lesion.number)
    edited = replace(
        reading,
        edited=True,
        lesions=[lesion for lesion in lesions if lesion.number not in gone],
        rejected_lesions=[lesion for lesion in lesions if lesion.number in gone],
        slices=[_without(item, gone) for item in reading.slices],
    )
    return totalled(edited)


def _involvement(part: Involvement, lesions: Sequence[Lesion], lung_ml: int | None) -> Involvement:
    share = sum(lesion.percent for lesion in lesions)
    part = replace(part, percent=round(_percent(share, part.lung_share), 1))
    if lung_ml is None:
        return part
    opacity = round(share * lung_ml / 100)
    dense = round(sum(lesion.percent * (lesion.consolidation or 0) for lesion in lesions) * lung_ml / 100)
    return replace(part, opacity_ml=opacity, ground_glass_ml=opacity - dense, consolidation_ml=dense)


def _zone(zone: Zone, lesions: Sequence[Lesion]) -> Zone:
    own = (lesion for lesion in lesions if lesion.side == zone.side)
    share = sum(lesion.percent * lesion.zone_shares[zone.zone] for lesion in own if lesion.zone_shares)
    percent = _percent(share, zone.lung_share)
    return replace(zone, percent=round(percent, 1), score=_quarter(round(percent, 1), percent > 0))


def _judged(reading: Reading, decision: Decision) -> Decision:
    category = _category(reading, decision.verdict)
    # The grades are of viral pneumonia, and would mislabel other opacities.
    if not reading.zones or (reading.lesions and category in ("atypical", "negative")):
        return replace(decision, category=category, grade=None)
    worse = max(reading.involvement["right"].percent, reading.involvement["left"].percent)
    return replace(decision, category=category, grade=f"CT-{_quarter(worse, bool(reading.lesions))}")


def _category(reading: Reading, verdict: str) -> Category:
    if verdict == reading.positive:
        return "typical"
    return "indeterminate" if verdict == INDETERMINATE else "atypical" if reading.marked_opacity else "negative"


def _percent(of_both_lungs: float, lung_share: float | None) -> float:
    return min(100.0, of_both_lungs / lung_share) if lung_share else 0.0


def _quarter(percent: float, any_at_all: bool) -> int:
    return max(math.ceil(percent / 25), int(any_at_all))


def _without(item: SliceReading, gone: Collection[int]) -> SliceReading:
    if not (item.outlines and item.outlines.lesions and item.lesions):
        return item
    percents = {number: percent for number, percent in item.lesions.items() if number not in gone}
    pairs = [pair for pair in zip(item.outlines.opacity, item.outlines.lesions, strict=True) if pair[1] in percents]
    outlines = Outlines(item.outlines.lung, [polygon for polygon, _ in pairs], [number for _, number in pairs])
    return replace(item, lesions=percents, involvement_percent=round(sum(percents.values(), 0.0), 1), outlines=outlines)
