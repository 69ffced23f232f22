"""The JSON API and the health check."""

from flask import Blueprint
from flask.typing import ResponseReturnValue

from groundglass import __version__
from groundglass.models.store import DEFAULT
from groundglass.reading.results import as_json
from groundglass.web.loading import reader_of
from groundglass.web.uploads import read_request

blueprint = Blueprint("api", __name__)


@blueprint.post("/api/v1/readings")
def readings() -> ResponseReturnValue:
    results, status = read_request()
    return {"readings": [as_json(result) for result in results]}, status


@blueprint.get("/api/v1/models")
def models() -> ResponseReturnValue:
    return {"models": [classifier.stored.as_json() for classifier in reader_of().classifiers.values()]}


@blueprint.get("/healthz")
def health() -> ResponseReturnValue:
    reader = reader_of()
    ready = DEFAULT in reader.classifiers
    return {
        "status": "ok" if ready else "no-default-model",
        "version": __version__,
        "runtime": reader.runtime.name,
        "device": reader.runtime.device,
        "models": list(reader.classifiers),
        "failed_models": list(reader.faults),
    }, 200 if ready else 503
