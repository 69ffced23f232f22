"""The history's pages. A search is posted, since its words name patients and URLs end up in logs."""

from flask import Blueprint, Response, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from groundglass.reading import spreadsheet
from groundglass.records import deliveries, feedback, history
from groundglass.web.deployed.site import actor, database
from groundglass.web.downloads import attachment, zipped

blueprint = Blueprint("worklist", __name__, url_prefix="/history")
PAGE, LONGEST_EXPORT = 50, 100_000
EXPORTED = (
    *("id", "created", "asked_by", "source", "patient_name", "patient_id", "study_date", "accession", "verdict"),
    *("probability", "finding", "operating_point", "model", "model_hash", "diagnosis", "delivery"),
)


@blueprint.route("", methods=["GET", "POST"])
def search() -> ResponseReturnValue:
    wanted, start = _search(), min(max(request.form.get("start", 0, type=int), 0), 2**30)
    entries = history.worklist(database(), actor(), wanted, start, PAGE + 1, "search")
    more = len(entries) > PAGE
    return render_template("worklist.html", entries=entries[:PAGE], search=wanted, start=start, page=PAGE, more=more)


@blueprint.post("/csv")
def export() -> Response:
    entries = history.worklist(database(), actor(), _search(), 0, LONGEST_EXPORT + 1, "export-worklist")
    if len(entries) > LONGEST_EXPORT:
        abort(413, f"An export holds up to {LONGEST_EXPORT:,} readings. Narrow the search.")
    return attachment(spreadsheet.of_objects(entries, EXPORTED), "history.csv")


@blueprint.get("/<key>")
def show(key: str) -> ResponseReturnValue:
    entry, result = history.open_entry(database(), actor(), key)
    earlier = history.superseded_by(database(), actor(), key)
    shown = {"diagnoses": feedback.DIAGNOSES, "may_delete": history.may_delete(actor(), entry)}
    return render_template("entry.html", entry=entry, result=result, earlier=earlier, number=0, **shown)


@blueprint.post("/<key>/exported/<any(print, copy, json, csv):how>")
def exported(key: str, how: str) -> ResponseReturnValue:
    """The page makes these from what it already holds, once the audit trail has taken note."""
    history.note_export(database(), actor(), key, how)
    return "", 204


@blueprint.post("/<key>/point")
def choose_point(key: str) -> ResponseReturnValue:
    history.choose_point(database(), actor(), key, request.form.get("operating_point", ""))
    return "", 204


@blueprint.get("/<key>/dicom")
def dicom(key: str) -> Response:
    return attachment(zipped(deliveries.download(database(), actor(), key)), "dicom-results.zip")


@blueprint.post("/<key>/feedback")
def confirm(key: str) -> ResponseReturnValue:
    feedback.confirm(database(), actor(), key, request.form.get("diagnosis", ""), "contribute" in request.form)
    flash("Your feedback is saved.")
    return redirect(url_for(".show", key=key), 303)


@blueprint.post("/<key>/release")
def release(key: str) -> ResponseReturnValue:
    deliveries.release(database(), actor(), key, request.form.get("operating_point"))
    flash("The results are released to the PACS.")
    return redirect(url_for(".show", key=key), 303)


@blueprint.post("/<key>/delete")
def delete(key: str) -> ResponseReturnValue:
    history.remove(database(), actor(), key)
    flash("The reading is deleted.")
    return redirect(url_for(".search"), 303)


def _search() -> history.Search:
    return history.Search(*(request.form.get(field, "") for field in ("words", "verdict", "delivery")))
