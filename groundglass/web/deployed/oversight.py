"""How the models do at this site, and for admins the audit trail."""

from collections.abc import Iterator

from flask import Blueprint, Response, abort, render_template, request
from flask.typing import ResponseReturnValue

from groundglass.reading import spreadsheet
from groundglass.records import accounts, audit, feedback
from groundglass.records.database import Database
from groundglass.web.deployed.site import actor, database
from groundglass.web.downloads import attachment

blueprint = Blueprint("oversight", __name__)
PAGE = 100
COLUMNS = ("time", "actor", "action", "subject", "address", "request_id")


@blueprint.get("/accuracy")
def accuracy() -> ResponseReturnValue:
    return render_template("accuracy.html", rows=feedback.site_accuracy(database()))


@blueprint.route("/audit", methods=["GET", "POST"])
def trail() -> ResponseReturnValue:
    _admins_only()
    about, before = accounts.plain(request.form.get("about", "")).replace("\0", ""), request.form.get("before", 0, int)
    events = audit.events(database(), PAGE + 1, min(max(before, 0), 2**31 - 1), about)
    return render_template("audit.html", events=events[:PAGE], more=len(events) > PAGE, about=about, columns=COLUMNS)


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
