"""One reading in the history, and what a clinician does to it."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from flask import Blueprint, Response, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from groundglass.errors import Missing
from groundglass.reading.results import Reading, Result
from groundglass.reading.study import Examined
from groundglass.records import audit, deliveries, edits, feedback, history, scans
from groundglass.records.priors import priors_of
from groundglass.records.tables import Entry, now
from groundglass.web.cards import FollowUp, card
from groundglass.web.deployed.site import actor, database, site_of
from groundglass.web.downloads import attachment, zipped
from groundglass.web.live import for_the_viewer, streamed
from groundglass.web.uploads import rejected_lesions

blueprint = Blueprint("entries", __name__, url_prefix="/history")
blueprint.add_app_template_filter(deliveries.state_of, "delivery_state")
STORING = timedelta(minutes=5)


@dataclass(frozen=True)
class Kept:
    """What the history adds to a reading's card."""

    entry: Entry
    superseded: Sequence[Entry]
    has_scan: bool


@blueprint.app_template_global()
def kept(result: Result) -> Kept:
    entry = history.entry_of(database(), actor(), str(result.id))
    superseded = history.superseded_by(database(), actor(), entry.id) if entry.corrects else ()
    return Kept(entry, superseded, scans.is_kept(database(), entry.id))


@blueprint.before_app_request
def offer_priors() -> None:
    g.follow_up = _follow_up


def _follow_up(reading: Reading, chosen: str | None) -> FollowUp:
    entry = history.entry_of(database(), actor(), str(reading.id))
    priors = {str(prior.id): prior for prior in priors_of(database(), actor(), entry, reading)}
    following = FollowUp(priors, next(iter(priors), "") if chosen is None else chosen)
    if following.prior:
        audit.note(database(), actor(), "compare", following.chosen)
    return following


@blueprint.get("/<key>")
def show(key: str) -> ResponseReturnValue:
    entry, result = history.open_entry(database(), actor(), key)
    typed = session.pop("typed", None) or {}
    return render_template(
        "entry.html",
        entry=entry,
        result=result,
        number=0,
        given=feedback.given(database(), actor(), entry),
        typed=typed if typed.get("key") == key else None,
        reports=history.reports_of(database(), entry),
        diagnoses=feedback.DIAGNOSES,
        may_delete=history.may_delete(actor(), entry),
    )


@blueprint.post("/cards")
def cards() -> ResponseReturnValue:
    """What the reading page showed, for when it is reloaded or come back to. What was deleted since is left out."""
    results = []
    for key in request.form.get("readings", "").split():
        with contextlib.suppress(Missing):
            results.append(history.open_entry(database(), actor(), key)[1])
    return render_template("results.html", results=results)


@blueprint.post("/<key>/card")
def revise(key: str) -> ResponseReturnValue:
    """Its card anew, with another prior study, or after one lesion is rejected or restored."""
    for field, rejected in (("reject", True), ("restore", False)):
        if lesion := request.form.get(field, 0, int):
            edits.set_rejected(database(), actor(), key, lesion, rejected, _remade)
    return card(history.open_entry(database(), actor(), key)[1])


def _remade(examined: Examined, every_point: bool) -> history.FilesByPoint:
    from groundglass.pacs.results import with_results_by_point

    return with_results_by_point(examined, every_point)[1]


@blueprint.post("/<key>/exported/<any(print, copy, json, csv):how>")
def exported(key: str, how: str) -> ResponseReturnValue:
    """The page makes these from what it already holds, once the audit trail has taken note."""
    history.note_export(database(), actor(), key, how, request.form.get("report", ""))
    return "", 204


@blueprint.post("/<key>/point")
def choose_point(key: str) -> ResponseReturnValue:
    history.choose_point(database(), actor(), key, request.form.get("operating_point", ""))
    return "", 204


@blueprint.get("/<key>/planes")
def planes(key: str) -> ResponseReturnValue:
    """A reading's slices are stored just after its verdict, so for a new one the answer may be to ask again."""
    entry, days = history.entry_of(database(), actor(), key), site_of().settings.viewer_days
    if scale := scans.scale_of(database(), key):
        return streamed(for_the_viewer(0, scale, scans.planes_of(database(), key)))
    if days and now() - entry.created < STORING:
        return {"message": "The others are still being stored.", "again": True}
    return {"message": "The history does not have the others."}


@blueprint.get("/<key>/dicom")
def dicom(key: str) -> Response:
    from groundglass.pacs import keeping

    return attachment(zipped(keeping.results_of(database(), actor(), key)), f"dicom-results-{key[:8]}.zip")


@blueprint.get("/<key>/delivery")
def delivery(key: str) -> ResponseReturnValue:
    return render_template("delivery.html", entry=history.entry_of(database(), actor(), key))


@blueprint.post("/<key>/feedback")
def confirm(key: str) -> ResponseReturnValue:
    diagnosis, contribute = request.form.get("diagnosis", ""), "contribute" in request.form
    given = feedback.confirm(database(), actor(), key, diagnosis, contribute, request.form.get("seen"))
    flash(f"Your feedback is saved{', and the case is withdrawn' * (contribute and not given.contributed)}.")
    return _back_to(key)


@blueprint.post("/<key>/withdraw")
def withdraw(key: str) -> ResponseReturnValue:
    feedback.withdraw(database(), actor(), key)
    flash("The case is withdrawn. It will be in no later export.")
    return _back_to(key)


@blueprint.post("/<key>/release")
def release(key: str) -> ResponseReturnValue:
    rejected = rejected_lesions() if "rejected" in request.form else None
    deliveries.release(database(), actor(), key, request.form.get("operating_point"), rejected)
    return _back_to(key)


@blueprint.post("/<key>/send-again")
def send_again(key: str) -> ResponseReturnValue:
    deliveries.send_again(database(), actor(), key)
    return _back_to(key)


@blueprint.post("/<key>/delete")
def delete(key: str) -> ResponseReturnValue:
    try:
        history.remove(database(), actor(), key)
    except Missing:
        # A second click, or a second tab.
        if not audit.has_done(database(), actor(), "delete", key):
            raise
    flash("The reading is deleted.")
    return redirect(url_for("worklist.search"), 303)


def _back_to(key: str) -> ResponseReturnValue:
    return redirect(url_for(".show", key=key), 303)
