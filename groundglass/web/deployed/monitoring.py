"""A log line and metrics for each request. Both name the route, never the path or the form."""

import logging
import os
import re
import time
import uuid

from flask import Blueprint, Response, abort, g, request
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from groundglass import logs
from groundglass.web.deployed.site import actor

blueprint = Blueprint("monitoring", __name__)
log = logging.getLogger("groundglass.requests")

REQUESTS = Counter("groundglass_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram(
    "groundglass_request_seconds", "To the last byte.", ["route"], buckets=(0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
)
RESULTS = Counter("groundglass_results", "Readings by verdict, and refusals by reason.", ["model", "outcome"])
PROXYS_ID = re.compile(r"[0-9a-fA-F-]{16,40}")


@blueprint.before_app_request
def begin() -> None:
    given = request.headers.get("X-Request-ID", "")
    logs.request_id.set(given if PROXYS_ID.fullmatch(given) else uuid.uuid4().hex)
    g.began = time.perf_counter()


@blueprint.after_app_request
def end(response: Response) -> Response:
    route, began = request.url_rule.rule if request.url_rule else "unknown", g.get("began", time.perf_counter())
    account = g.account.name if "account" in g else None
    line = {"method": request.method, "route": route, "status": response.status_code, "account": account}
    response.headers["X-Request-ID"] = logs.request_id.get() or ""

    def note() -> None:
        seconds = time.perf_counter() - began
        REQUESTS.labels(route, line["status"]).inc()
        SECONDS.labels(route).observe(seconds)
        log.info("request", extra=line | {"seconds": round(seconds, 3)})

    # A file is handed to the server as it is, and never closed through the response.
    if response.direct_passthrough:
        note()
    else:
        response.call_on_close(note)
    return response


@blueprint.get("/metrics")
def metrics() -> Response:
    if not actor().admin:
        abort(403, "The metrics need an admin's token.")
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry := CollectorRegistry())
    return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
