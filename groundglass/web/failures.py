"""Errors as JSON for the API and as a page for people."""

import re

from flask import Blueprint, current_app, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import (
    BadGateway,
    BadRequest,
    HTTPException,
    NotFound,
    RequestEntityTooLarge,
    ServiceUnavailable,
)

from groundglass.errors import ChoiceError, DatabaseDown, Missing, PeerError, Refusal, SetupError
from groundglass.reading.results import Refused, as_json
from groundglass.records.errors import DatabaseUnwritable
from groundglass.web.loading import loader_of
from groundglass.web.pages import result_page
from groundglass.web.undone import explained
from groundglass.web.uploads import NO_FILE, TAKE_SCANS, UPLOAD

blueprint = Blueprint("failures", __name__)
HEADINGS = {403: "Not allowed", 404: "Not found", 503: "Not available just now"}
CAUSES = {500: "The server failed. Try again; if it fails again, tell the operator."}


@blueprint.app_errorhandler(Refusal)
def past_limit(refusal: Refusal) -> ResponseReturnValue:
    """Raised while the form is still arriving; every other refusal is one of the results."""
    refused = Refused.of(UPLOAD, refusal)
    if wants_json():
        return {"readings": [as_json(refused)]}, 413
    return result_page([refused]), 413


@blueprint.app_errorhandler(RequestEntityTooLarge)
def too_large(error: RequestEntityTooLarge) -> ResponseReturnValue:
    if request.max_content_length != loader_of().settings.max_upload_bytes:
        return failed(BadRequest(NO_FILE) if request.endpoint in TAKE_SCANS else error)
    return past_limit(Refusal.past_limit("max_upload_bytes", loader_of().settings.max_upload_bytes, "bytes an upload"))


@blueprint.app_errorhandler(ChoiceError)
def wrong_choice(error: ChoiceError) -> ResponseReturnValue:
    return failed((NotFound if isinstance(error, Missing) else BadRequest)(str(error)))


@blueprint.app_errorhandler(PeerError)
def peer_failed(error: PeerError) -> ResponseReturnValue:
    return failed(BadGateway(str(error)))


@blueprint.app_errorhandler(SetupError)
@blueprint.app_errorhandler(OSError)
def unavailable(error: SetupError | OSError) -> ResponseReturnValue:
    return failed(ServiceUnavailable(told_of(error), retry_after=5))


def told_of(error: SetupError | OSError) -> str:
    """The cause is for the operator's log."""
    if isinstance(error, OSError):
        # Its text may name a file.
        cause = error.strerror or type(error).__name__
        current_app.logger.error("The machine reports: %s.", cause)
        return f"The server's machine reports: {cause}. Nothing is wrong with the scan. Tell the operator."
    current_app.logger.error("%s", error)
    if isinstance(error, DatabaseUnwritable):
        return f"{error} Try again in a moment; if it lasts, tell the operator."
    if isinstance(error, DatabaseDown):
        return "The database cannot be reached just now. Try again in a moment."
    return "The server is not set up for this. Tell the operator, whose log says why."


@blueprint.app_errorhandler(HTTPException)
def failed(error: HTTPException) -> ResponseReturnValue:
    headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    status, message = error.code or 500, explained(CAUSES.get(error.code or 500, str(error.description)))
    if wants_json():
        return {"error": error.name, "message": message}, status, headers
    heading = HEADINGS.get(status, "That could not be done")
    return render_template("error.html", heading=heading, message=message, back=own_referrer()), status, headers


def wants_json() -> bool:
    return request.path.startswith(("/api/", "/metrics", "/healthz")) or request.blueprint == "live" or from_script()


def from_script() -> bool:
    return "X-Requested-With" in request.headers


def own_referrer() -> str | None:
    """The page of this app that the request came from, as a path."""
    origin, path = re.findall(r"^(?:\w+://([^/]*))?(.*)", request.referrer or "")[0]
    return path if origin == request.host and re.match(r"/(?![/\\])", path) else None
