"""The JSON API and the health check. The OpenAPI description is made from these views."""

from dataclasses import dataclass
from typing import Any, Literal

from flask import Blueprint, current_app, g
from flask.typing import ResponseReturnValue

from groundglass import __version__
from groundglass.models.store import DEFAULT
from groundglass.reading.reader import Choices
from groundglass.reading.results import Result, as_json
from groundglass.web.loading import reader_of
from groundglass.web.openapi import described, description
from groundglass.web.uploads import read_request, status_of

blueprint = Blueprint("api", __name__)
Status = Literal["ok", "listener-fault", "no-default-model"]


@dataclass(frozen=True)
class Readings:
    readings: list[Result]


@dataclass(frozen=True)
class Failure:
    error: str
    message: str


@dataclass(frozen=True)
class Models:
    models: list[dict[str, Any]]
    """Each model's name and the fields of its manifest."""


@dataclass(frozen=True)
class Health:
    status: Status
    version: str
    runtime: str
    device: str
    models: list[str]
    failed_models: list[str]
    faults: list[str]
    """What keeps the PACS listeners from their work. The app itself serves on."""


@blueprint.post("/api/v1/readings")
@described(
    {
        200: (Readings, "At least one study was read."),
        400: (Failure, "No file came, or a field is wrong."),
        413: (Readings, "The upload is past a limit."),
        422: (Readings, "Everything was refused."),
    },
    form=Choices,
)
def readings() -> ResponseReturnValue:
    """Read every study in an upload."""
    results = read_request()
    return {"readings": [as_json(result) for result in results]}, status_of(results)


@blueprint.get("/api/v1/models")
@described({200: (Models, "The default comes first.")})
def models() -> ResponseReturnValue:
    """List the models that are served."""
    return vars(Models([classifier.stored.as_json() for classifier in reader_of().classifiers.values()]))


@blueprint.get("/healthz")
@described({200: (Health, "The default model is loaded."), 503: (Health, "It is not.")})
def health() -> ResponseReturnValue:
    """Say which models are loaded, and on which device."""
    reader = reader_of()
    ready, runtime = DEFAULT in reader.classifiers, reader.runtime
    loaded, failed = list(reader.classifiers), list(reader.faults)
    faults = g.get("faults", [])
    status: Status = "no-default-model" if not ready else "listener-fault" if faults else "ok"
    state = Health(status, __version__, runtime.name, runtime.device, loaded, failed, faults)
    return vars(state), 200 if ready else 503


@blueprint.get("/api/v1/openapi.json")
def openapi() -> ResponseReturnValue:
    return description(current_app)
