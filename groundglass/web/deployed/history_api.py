"""The history, for programs."""

from dataclasses import dataclass

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from groundglass.reading.results import as_json
from groundglass.records import history
from groundglass.web.api import Failure, Readings
from groundglass.web.deployed.site import actor, database
from groundglass.web.openapi import described

blueprint = Blueprint("history_api", __name__, url_prefix="/api/v1/readings")
PAGE = 500
MISSING = {404: (Failure, "There is no such reading among the caller's.")}


@dataclass(frozen=True)
class Listed:
    id: str
    created: str
    asked_by: str
    source: str
    verdict: str
    """Or `refused`."""


@dataclass(frozen=True)
class Worklist:
    readings: list[Listed]


@dataclass(frozen=True)
class Kept(Readings):
    superseded_by: str | None = None
    """The id of the reading that now stands for this one's study."""


@blueprint.get("")
@described({200: (Worklist, f"Up to {PAGE}, newest first. `?start=N` skips the first N.")})
def worklist() -> ResponseReturnValue:
    """List the readings that the caller may see."""
    start = min(max(request.args.get("start", 0, type=int), 0), 2**30)
    entries = history.worklist(database(), actor(), history.Search(), start, PAGE, "search")
    return vars(Worklist([Listed(e.id, f"{e.created.isoformat()}Z", e.asked_by, e.source, e.verdict) for e in entries]))


@blueprint.get("/<key>")
@described({200: (Kept, "The one reading as it was first answered, at the operating point last chosen."), **MISSING})
def reading(key: str) -> ResponseReturnValue:
    """Fetch a reading from the history."""
    entry, result = history.open_entry(database(), actor(), key)
    return {"readings": [as_json(result)]} | ({"superseded_by": entry.superseded_by} if entry.superseded_by else {})


@blueprint.delete("/<key>")
@described({204: (None, "It is deleted."), **MISSING})
def delete(key: str) -> ResponseReturnValue:
    """Delete a reading from the history."""
    history.remove(database(), actor(), key)
    return "", 204
