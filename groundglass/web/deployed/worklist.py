"""The history's list. A search's words name patients and URLs end up in logs, so its URL holds only a key to them."""

from dataclasses import asdict, fields, replace

from flask import Blueprint, Response, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from groundglass.reading import spreadsheet
from groundglass.records import accounts, history
from groundglass.web.deployed.site import actor, database
from groundglass.web.downloads import attachment

blueprint = Blueprint("worklist", __name__, url_prefix="/history")
PAGE, LONGEST_EXPORT = 50, 100_000
EXPORTED = (
    *("id", "created", "asked_by", "source", "patient_name", "patient_id", "study_date", "accession", "verdict"),
    *("probability", "finding", "operating_point", "model", "model_hash", "diagnosis", "delivery"),
    *("study_time", "series", "contributed"),
)


@blueprint.get("")
def search() -> ResponseReturnValue:
    wanted = replace(_search(request.args), words=searched())
    start = min(max(request.args.get("start", 0, type=int), 0), 2**30)
    entries = history.worklist(database(), actor(), wanted, start, PAGE + 1, "search")
    starts = {"Newer": max(start - PAGE, 0) if start else None, "Older": start + PAGE if len(entries) > PAGE else None}
    key = request.args.get("search")
    pages = {name: _url(wanted, key, first) for name, first in starts.items() if first is not None}
    names = [account.name for account in accounts.everyone(database())] if actor().admin else [actor().name]
    clinicians = [("", "Asked by anyone"), *((name, f"Asked by {name}") for name in names)]
    return render_template("worklist.html", entries=entries[:PAGE], search=wanted, pages=pages, clinicians=clinicians)


@blueprint.post("")
def find() -> ResponseReturnValue:
    wanted = _search(request.form)
    return redirect(_url(wanted, g.remember(wanted.words)), 303)


@blueprint.post("/csv")
def export() -> Response:
    entries = history.worklist(database(), actor(), _search(request.form), 0, LONGEST_EXPORT + 1, "export-worklist")
    if len(entries) > LONGEST_EXPORT:
        abort(413, f"An export holds up to {LONGEST_EXPORT:,} readings. Narrow the search.")
    return attachment(spreadsheet.of_objects(entries, EXPORTED), "history.csv")


def searched() -> str:
    """The words that the request's URL stands for."""
    if not (key := request.args.get("search")):
        return ""
    if (words := g.recall(key)) is None:
        flash("That search is no longer kept, so everything is listed. Search again.", "warning")
    return words or ""


def _search(values: "MultiDict[str, str]") -> history.Search:
    return history.Search(**{field.name: values.get(field.name, "") for field in fields(history.Search)})


def _url(wanted: history.Search, key: str | None, start: int = 0) -> str:
    filters = {name: value for name, value in asdict(replace(wanted, words="")).items() if value}
    return url_for(".search", search=key, start=start or None, **filters)
