"""Errors as JSON for the API and as a page for people."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge

from groundglass.errors import ChoiceError, Refusal
from groundglass.reading.results import Refused, as_json
from groundglass.web.loading import loader_of
from groundglass.web.pages import result_page
from groundglass.web.uploads import UPLOAD

blueprint = Blueprint("failures", __name__)


@blueprint.app_errorhandler(Refusal)
def past_limit(refusal: Refusal) -> ResponseReturnValue:
    """Raised while the form is still arriving; every other refusal is one of the results."""
    refused = Refused.of(UPLOAD, refusal)
    if _wants_json():
        return {"readings": [as_json(refused)]}, 413
    return result_page([refused]), 413


@blueprint.app_errorhandler(RequestEntityTooLarge)
def too_large(error: RequestEntityTooLarge) -> ResponseReturnValue:
    return past_limit(Refusal.past_limit("max_upload_bytes", loader_of().settings.max_upload_bytes, "bytes an upload"))


@blueprint.app_errorhandler(ChoiceError)
def wrong_choice(error: ChoiceError) -> ResponseReturnValue:
    return failed(BadRequest(str(error)))


@blueprint.app_errorhandler(HTTPException)
def failed(error: HTTPException) -> ResponseReturnValue:
    headers = [header for header in error.get_headers() if header[0] != "Content-Type"]
    if _wants_json():
        return {"error": error.name, "message": error.description}, error.code or 500, headers
    return render_template("error.html", error=error), error.code or 500, headers


def _wants_json() -> bool:
    return request.path.startswith("/api/") or request.blueprint == "live"
