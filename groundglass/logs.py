"""JSON logs, with no patient data in them."""

import logging
import traceback
from contextvars import ContextVar
from typing import Any

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _with_request_id(record: logging.LogRecord) -> bool:
    if current := request_id.get():
        record.request_id = current
    return True


JSON: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": ["levelname", "name", "process", "message"],
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": "time",
        }
    },
    "handlers": {"json": {"class": "logging.StreamHandler", "formatter": "json", "filters": [_with_request_id]}},
    "root": {"level": "WARNING", "handlers": ["json"]},
    "loggers": {
        "groundglass": {"level": "INFO"},
        "gunicorn.error": {"level": "INFO", "propagate": True},
        # The app writes its own line for each request, without the path.
        "gunicorn.access": {"level": "ERROR"},
    },
}
"""For `logging.config.dictConfig`."""


def log_failure(log: logging.Logger, error: BaseException, where: str) -> None:
    """Where it happened and what kind it was. An exception's text may quote patient data."""
    log.error("%s in %s\n%s", type(error).__name__, where, "".join(traceback.format_tb(error.__traceback__)))
