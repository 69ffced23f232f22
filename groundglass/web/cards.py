"""A reading's card: what it is compared with, and the card anew after an edit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flask import Blueprint, g, render_template, request
from pydantic import ValidationError

from groundglass.errors import ChoiceError
from groundglass.reading import report
from groundglass.reading.comparison import compare, objection
from groundglass.reading.findings import reject
from groundglass.reading.results import Reading, Result, from_json
from groundglass.records.points import at_each_point
from groundglass.web.uploads import PLACE, rejected_lesions

blueprint = Blueprint("cards", __name__)
for function in (compare, report.report, report.overview, report.severity, report.caveat, report.describe, report.cite):
    blueprint.add_app_template_global(function)


@dataclass(frozen=True)
class FollowUp:
    priors: dict[str, Reading]
    """What a reading can be compared with, the latest first: by its id in the history, or its place in the upload."""
    chosen: str

    @property
    def prior(self) -> Reading | None:
        return self.priors.get(self.chosen)


@blueprint.app_template_global()
def follow_up(reading: Reading, results: Sequence[Result]) -> FollowUp:
    """With the latest earlier study, unless the page has asked for another or for none."""
    chosen = request.form.get("prior")
    if reading.id:
        return g.follow_up(reading, chosen)
    priors = {str(place): other for place, other in enumerate(results) if other.status == "read"}
    usable = [(place, other) for place, other in priors.items() if not objection(other, reading)]
    priors = dict(sorted(usable, key=lambda pair: when(pair[1]), reverse=True))
    return FollowUp(priors, next(iter(priors), "") if chosen is None else chosen)


@blueprint.app_template_global()
def when(reading: Reading) -> str:
    return f"{reading.patient.study_date if reading.patient else ''} {reading.study_time or ''}".strip()


@blueprint.post("/predict/card")
def revise() -> str:
    """For the local mode, which keeps nothing: the page sends the model's reading back, with what was chosen."""
    edited = reject(_sent("reading"), rejected_lesions())
    reading = at_each_point(edited).get(request.form.get("operating_point", ""), edited)
    chosen = request.form.get("prior", "")
    return card(reading, following=FollowUp({chosen: _sent("prior_reading")} if chosen else {}, chosen))


def card(result: Result, **more: object) -> str:
    return render_template("result.html", result=result, number=request.form.get(PLACE, 0, int), **more)


def _sent(field: str) -> Reading:
    try:
        if (result := from_json(request.form.get(field, "").encode())).status == "read":
            return replace(result, id=None)
    except ValidationError:
        pass
    raise ChoiceError("The page did not send a reading. Read the scan again.")
