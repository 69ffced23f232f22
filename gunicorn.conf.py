"""gunicorn reads this file of its own accord when started in this folder."""

import contextlib
import os
import shutil
import socket
import struct
import sys
import tempfile
from typing import Any

from groundglass import logs
from groundglass.errors import SetupError
from groundglass.models.gpus import visible_gpus
from groundglass.records.database import Database
from groundglass.settings import read_settings, usable_cores

_CORES_A_WORKER = 4
"""Uploads and headers are parsed in Python, on one core a worker."""
_METRICS = "groundglass-metrics-"
_gpus = visible_gpus()

workers = int(os.environ.get("WEB_CONCURRENCY") or len(_gpus) or max(1, usable_cores() // _CORES_A_WORKER))
worker_class = "gthread"
threads = 16
# A worker's first start converts every stored model.
timeout = 600
graceful_timeout = 120
logconfig_dict = logs.JSON
control_socket_disable = True

# Read as prometheus_client is imported. The workers pool their counts there.
if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix=_METRICS)


def nworkers_changed(server: Any, count: int, before: int | None) -> None:
    if not os.environ.get("GROUNDGLASS_THREADS"):
        os.environ["GROUNDGLASS_THREADS"] = str(-(-usable_cores() // count))


def on_starting(server: Any) -> None:
    """Migrates the database, and stops with one clear line if a setting is wrong."""
    try:
        database = Database(read_settings().database_url.get_secret_value())
        database.secret("cookies")
    except SetupError as error:
        server.log.error("%s", error)
        on_exit(server)
        sys.exit(2)
    database.engine.dispose()


def when_ready(server: Any) -> None:
    """gunicorn would wait for ever on a client that stalls. Each connection inherits these from its listener."""
    stall = struct.pack("ll", read_settings().max_stall_seconds, 0)
    for listener in server.LISTENERS:
        for direction in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            listener.setsockopt(socket.SOL_SOCKET, direction, stall)


def post_request(worker: Any, request: Any, environ: dict[str, Any]) -> None:
    """Or the worker, serving nobody meanwhile, would wait two seconds for each stalled client to hang up."""
    if getattr(request.body, "failed", False):
        with contextlib.suppress(OSError):
            environ["gunicorn.socket"].shutdown(socket.SHUT_RD)


def pre_fork(server: Any, worker: Any) -> None:
    taken = [other.gpu for other in server.WORKERS.values()]
    worker.gpu = min(_gpus, key=taken.count, default=None)


def post_fork(server: Any, worker: Any) -> None:
    if worker.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = worker.gpu


def post_worker_init(worker: Any) -> None:
    """After the fork, even with --preload: threads do not survive one."""
    from groundglass.web.loading import reader_of

    reader_of(worker.wsgi)
    if site := worker.wsgi.extensions.get("groundglass-site"):
        site.start()


def on_exit(server: Any) -> None:
    if _METRICS in (folder := os.environ["PROMETHEUS_MULTIPROC_DIR"]):
        shutil.rmtree(folder, ignore_errors=True)
