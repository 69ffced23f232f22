"""How the models do at this site, and for admins the audit trail."""

from collections.abc import Iterator

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from groundglass.reading import spreadsheet
from groundglass.records import accounts, audit, history
from groundglass.records.accuracy import site_accuracy
from groundglass.records.database import Database
from groundglass.web.deployed.site import actor, database
from groundglass.web.deployed.worklist import searched
from groundglass.web.downloads import attachment

blueprint = Blueprint("oversight", __name__)
PAGE = 100
COLUMNS = ("time", "actor", "action", "subject", "address", "request_id")


@blueprint.get("/accuracy")
def accuracy() -> ResponseReturnValue:
    return render_template("accuracy.html", site=site_accuracy(database(), actor()))


@blueprint.get("/audit")
def trail() -> ResponseReturnValue:
    _admins_only()
    about = accounts.plain(searched())
    before, after = (min(max(request.args.get(name, 0, int), 0), 2**31 - 1) for name in ("before", "after"))
    events = audit.events(database(), PAGE, before, about, after)
    beyond = {"before": events[-1].id, "after": events[0].id} if events else {}
    pages = {way: key for way, key in beyond.items() if audit.events(database(), 1, about=about, **{way: key})}
    readings = history.still_there(database(), [event.subject for event in events])
    return render_template("audit.html", events=events, pages=pages, readings=readings, about=about)


@blueprint.post("/audit")
def filter_trail() -> ResponseReturnValue:
    _admins_only()
    return redirect(url_for(".trail", search=g.remember(request.form.get("about", ""))), 303)


@blueprint.get("/audit/csv")
def export() -> Response:
    _admins_only()
    audit.note(database(), actor(), "export-audit")
    return attachment(_whole_trail(database()), "audit.csv")


def _whole_trail(records: Database) -> Iterator[bytes]:
    before = None
    while events := audit.events(records, 5000, before):
        yield spreadsheet.of_objects(events, COLUMNS, header=before is None)
        before = events[-1].id


def _admins_only() -> None:
    if not actor().admin:
        audit.note(database(), actor(), "denied")
        abort(403, "Only an admin can see the audit trail.")
