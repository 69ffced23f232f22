"""A reading in clinical prose: Technique, Comparison, Findings and Impression.

It says what was outlined, and never that lung is clear: what the models do not outline, they have not assessed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from groundglass.reading.comparison import Change, compare
from groundglass.reading.results import SIDES, ZONES, Lesion, Reading
from groundglass.reading.verdicts import disease_name, percent

LISTED = 5
"""Lesions that get a line of their own."""
PERIPHERAL, DEEP = 0.75, 0.35
"""Over half of a lung is within its outer third, so a share between these is no pattern."""
NOTABLE_ML = 2
STEADY_POINTS = 2
SMALL_LUNG = 0.25
"""Of both lungs."""
UNSEEN = "A mass, collapse or effusion may go unreported, or be counted as consolidation."
UNEXPLAINED = "The cause is not assessed, and needs review."
NOT_EXCLUDED = "Other disease, such as a tumour, is not excluded."


@dataclass(frozen=True)
class Report:
    """Each part is plain text, with a line for each paragraph."""

    heading: str
    technique: str
    comparison: str
    findings: str
    impression: str
    small_print: str

    @property
    def sections(self) -> dict[str, str]:
        names = ("technique", "comparison", "findings", "impression")
        return {name.capitalize(): getattr(self, name) for name in names}

    @property
    def text(self) -> str:
        sections = (f"{name.upper()}\n{words}" for name, words in self.sections.items())
        return "\n\n".join([self.heading, *sections, self.small_print])


def report(reading: Reading, prior: Reading | None = None) -> Report:
    """At the reading's own operating point. Raises ChoiceError for a `prior` that it cannot be compared with."""
    patient = reading.patient
    names = [patient.name, patient.id and f"ID {patient.id}", patient.study_date] if patient else []
    return Report(
        heading=_lines([", ".join(filter(None, names)) or reading.source]),
        technique=_lines([" ".join(_technique(reading))]),
        comparison=" ".join(_comparison(prior, reading)) if prior else "None.",
        findings=_lines(_findings(reading)),
        impression=_lines(_impression(reading, prior)),
        small_print=f"Groundglass model {reading.model}, version {reading.model_version}. {reading.small_print}",
    )


def overview(reading: Reading) -> str:
    """What was found and where, in one sentence."""
    both, lesions = reading.involvement["both"], reading.lesions
    lung = "the lungs" if reading.coverage == "whole" else "the lung that was read"
    amount = f"{_share(both.percent)} of {lung}{f' ({both.opacity_ml} ml)' if both.opacity_ml else ''}"
    if not (both.percent if lesions is None else lesions):
        return f"No {'other ' * reading.edited}opacity was outlined in {lung}."
    if lesions is None:
        return f"Opacities fill {amount}."
    if len(lesions) == 1:
        return f"One opacity was outlined{_within(lesions)}, filling {amount}."
    return f"{len(lesions)} opacities were outlined{_within(lesions)}, filling {amount}."


def severity(reading: Reading) -> str:
    """The score and the grade in one sentence, or nothing where there is no score."""
    if not (scored := reading.severity) or not scored.score:
        return ""
    return f"Severity score {scored.score} of 24{f', grade {scored.grade}' if scored.grade else ''}."


def caveat(reading: Reading) -> str:
    """What a negative verdict leaves open, or nothing beside any other."""
    if reading.category not in ("atypical", "negative"):
        return ""
    return f"{UNEXPLAINED} {NOT_EXCLUDED}" if reading.lesions else NOT_EXCLUDED


def describe(lesion: Lesion, reading: Reading) -> str:
    """One lesion's place, kind and size, and the image that shows it best."""
    place = f"{lesion.side} {_zones_of(lesion)}" if lesion.side else None
    parts = (
        place,
        _distribution([lesion]),
        _kind([lesion], reading),
        None if lesion.diameter_mm is None else f"{lesion.diameter_mm} mm across",
        f"{_share(lesion.percent)} of the lung read" if lesion.ml is None else f"{_rounded(lesion.ml)} ml",
        None if lesion.mean_hu is None else f"mean {lesion.mean_hu} HU",
    )
    return f"Lesion {lesion.number}: {', '.join(filter(None, parts))} ({cite(reading, [lesion.key_slice])})."


def cite(reading: Reading, indices: Sequence[int]) -> str:
    """Slices by the numbers that a PACS shows, or else by their files or their order."""
    items = [reading.slices[index] for index in indices]
    series, several = _series(reading) and f"{_series(reading)}, ", "s" * (len(items) > 1)
    # Some anonymisers give every image one number.
    distinct = len({(item.instance_number, item.frame) for item in reading.slices}) == len(reading.slices)
    if distinct and all(item.instance_number is not None for item in items):
        images = (f"{item.instance_number}{f' frame {item.frame}' if item.frame else ''}" for item in items)
        return f"{series}image{several} {_listed(images)}"
    if reading.series.hounsfield is False:
        return _listed(item.file for item in items)
    order = " from the head" if reading.series.oriented else ""
    return f"{series}slice{several} {_listed(str(index + 1) for index in indices)} of {len(reading.slices)}{order}"


def _series(reading: Reading) -> str:
    return "" if reading.series.number is None else f"series {reading.series.number}"


def _technique(reading: Reading) -> Iterator[str]:
    series, count = reading.series, len(reading.slices)
    name = ", ".join(filter(None, [_series(reading), series.description]))
    images = _counted(count, "lung-window picture" if series.hounsfield is False else "image")
    apart = f" {series.step_mm:g} mm apart" if series.step_mm else ""
    yield f"Axial chest CT{f', {name}' if name else ''}: {images}{apart}."
    if reading.coverage == "whole":
        yield "The lungs are covered from apex to base."
    elif count > 1 and reading.slices[0].position_mm is None:
        yield "Their positions are unknown, so they may not cover the whole lungs."
    else:
        yield "Only part of the lungs was read."
    if not series.oriented:
        yield "Right and left cannot be told apart."
    if reading.unread_images:
        yield f"{_counted(reading.unread_images, 'image')} could not be read, or never arrived."
    yield from reading.notes


def _comparison(prior: Reading, reading: Reading) -> Iterator[str]:
    found = compare(prior, reading)
    both, days = found.involvement["both"], _counted(found.days, "day") + " earlier" if found.days else "the same day"
    volumes = "" if None in (both.before_ml, both.after_ml) else f" ({both.before_ml} ml, now {both.after_ml} ml)"
    yield f"CT of {found.prior_date}, {days}."
    yield f"Opacity filled {_share(both.before, '0%')} of the lungs, and now fills {_share(both.after, '0%')}{volumes}."
    for word, sign in (("rise", 1), ("fall", -1)):
        most = max(found.zones, key=lambda zone: sign * zone.points, default=None)
        if most and sign * most.points >= STEADY_POINTS:
            span = f"from {_share(most.before, '0%')} to {_share(most.after, '0%')}"
            yield f"The greatest {word} is in the {most.side} {most.zone} zone, {span}."
    if prior.edited:
        yield "The earlier findings were edited."
    if not found.same_model:
        yield "Another model read the earlier study, which may account for some of the change."


def _findings(reading: Reading) -> Iterator[str]:
    lesions = reading.lesions or []
    yield " ".join([overview(reading), *_by_side(reading), *_pattern(reading), severity(reading)])
    yield from (describe(lesion, reading) for lesion in lesions[:LISTED])
    if rest := lesions[LISTED:]:
        share = _share(sum(lesion.percent for lesion in rest))
        yield f"The {'smallest adds' if len(rest) == 1 else f'{len(rest)} smaller ones add'} {share}."
    if rejected := reading.rejected_lesions:
        which = f"{'lesions' if rejected[1:] else 'lesion'} {_listed(str(lesion.number) for lesion in rejected)}"
        yield f"Edited: a clinician rejected {which}, which these measurements leave out."
    yield " ".join([*_small_lung(reading), UNSEEN])
    if reading.key_slices:
        keys = [key.index for key in reading.key_slices]
        yield f"Key image{'s' * (len(keys) > 1)} for the verdict: {cite(reading, keys)}."


def _by_side(reading: Reading) -> Iterator[str]:
    # A lung's share rounds to nothing sooner than its lesions do.
    with_lesions = {lesion.side for lesion in reading.lesions or ()}
    parts = {side: reading.involvement[side].percent for side in SIDES if side in reading.involvement}
    if shares := [f"{_share(part)} of the {side} lung" for side, part in parts.items() if part or side in with_lesions]:
        yield f"That is {_listed(shares)}."


def _pattern(reading: Reading) -> Iterator[str]:
    if len(lesions := reading.lesions or []) < 2:
        return
    both = reading.involvement["both"]
    if distribution := _distribution(lesions):
        yield f"They are {distribution}."
    if both.consolidation_ml:
        yield f"Ground glass makes up {both.ground_glass_ml} ml, and {_dense(reading)} {both.consolidation_ml} ml."
    elif kind := _kind(lesions, reading):
        yield f"They are {kind}."
    if reading.zones and (worst := max(reading.zones, key=lambda zone: zone.percent)).percent >= 1:
        yield f"The {worst.side} {worst.zone} zone is the most affected, at {_share(worst.percent)}."


def _small_lung(reading: Reading) -> Iterator[str]:
    for side in SIDES if reading.zones else ():
        if (share := reading.involvement[side].lung_share or 0) < SMALL_LUNG:
            yield f"The {side} lung is small: it is {_share(100 * share, 'none')} of the lung that was outlined."


def _impression(reading: Reading, prior: Reading | None) -> Iterator[str]:
    point, probability = reading.operating_point, percent(reading.probabilities[reading.positive])
    category = f" Category: {reading.category}." if reading.category else ""
    yield f"{reading.summary}.{category} {point.doubt or ''}"
    yield f"{overview(reading)} {caveat(reading)}"
    if prior:
        found = compare(prior, reading)
        yield f"Since {found.prior_date}, the extent of opacity {_trend(found.involvement['both'])}."
    yield (
        f"The model's probability of {disease_name(reading.positive)} is {probability}, at an assumed prevalence of "
        f"{percent(reading.prevalence)}; operating point {point.name}."
    )
    if reading.edited:
        yield "The findings were edited. The verdict and the probability are the model's own, from before the edit."


def _trend(change: Change) -> str:
    if abs(change.points) < STEADY_POINTS:
        return f"has changed by less than {STEADY_POINTS}% of the lungs"
    return "has increased" if change.points > 0 else "has decreased"


def _within(lesions: Sequence[Lesion]) -> str:
    sides = {lesion.side for lesion in lesions}
    return "" if None in sides else " in both lungs" if len(sides) > 1 else f" in the {sides.pop()} lung"


def _zones_of(lesion: Lesion) -> str:
    if not lesion.zone_shares:
        return "lung"
    zones = [zone for zone in ZONES if lesion.zone_shares[zone] >= 0.1]
    return f"{_listed(zones)} zone{'s' * (len(zones) > 1)}"


def _distribution(lesions: Sequence[Lesion]) -> str | None:
    share = _mean(lesions, [lesion.peripheral for lesion in lesions])
    # Not "central", which means near the hilum.
    return "mainly peripheral" if share >= PERIPHERAL else "mainly away from the pleura" if share <= DEEP else None


def _kind(lesions: Sequence[Lesion], reading: Reading) -> str | None:
    if lesions[0].consolidation is None:
        return None
    share = _mean(lesions, [lesion.consolidation or 0 for lesion in lesions])
    dense, dense_ml = _dense(reading), share * sum(lesion.ml or 0 for lesion in lesions)
    if share >= 0.6:
        return f"mostly {dense}"
    # Averaged with the air around it, a small solid nodule measures as ground glass.
    if all(lesion.ml is not None and lesion.ml < NOTABLE_ML for lesion in lesions):
        return "too small to characterise"
    if share >= 0.2:
        return f"partly ground glass and partly {dense}"
    # A mass inside a wide haze is little of it.
    return f"mostly ground glass{f' with {dense_ml:.0f} ml of {dense}' if dense_ml >= NOTABLE_ML else ''}"


def _dense(reading: Reading) -> str:
    """Density alone cannot tell the two apart."""
    return "consolidation" if reading.category == "typical" else "consolidation or mass"


def _mean(lesions: Sequence[Lesion], values: Sequence[float]) -> float:
    total = sum(lesion.percent for lesion in lesions) or 1
    return sum(lesion.percent * value for lesion, value in zip(lesions, values, strict=True)) / total


def _share(share: float, nothing: str = "under 1%") -> str:
    return f"{share:.0f}%" if share >= 1 else "under 1%" if share else nothing


def _rounded(ml: float) -> str:
    return f"{ml:.0f}" if ml >= 10 else f"{ml:.1f}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(words: Iterable[str]) -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _lines(paragraphs: Iterable[str]) -> str:
    """A name from a header or a file cannot begin a line of its own."""
    return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
