"""The pages and the JSON API."""

import logging
import traceback
from typing import Any

from flask import Flask, Response
from flask_bootstrap import Bootstrap5

from groundglass.settings import Settings, bundled, read_settings
from groundglass.web import api, failures, filters, live, pages
from groundglass.web.loading import Loader
from groundglass.web.uploads import UploadRequest

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class App(Flask):
    request_class = UploadRequest

    def log_exception(self, exc_info: Any) -> None:
        """Where it happened and what kind it was. An exception's text may quote patient data."""
        kind, _, trace = exc_info
        self.logger.error("%s in a request\n%s", kind.__name__, "".join(traceback.format_tb(trace)))


def create_app(settings: Settings | None = None, load: bool = True) -> Flask:
    """Pass `load=False` where the process may yet fork, and call `loading.reader_of(app)` after it."""
    settings = settings or read_settings()
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    app = App(__name__, template_folder=bundled("templates"), static_folder=bundled("static"))
    app.config.update(
        BOOTSTRAP_SERVE_LOCAL=True,
        MAX_CONTENT_LENGTH=settings.max_upload_bytes,
        MAX_FORM_PARTS=settings.max_files + 20,
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.extensions["groundglass"] = loader = Loader(settings)
    Bootstrap5(app)
    for blueprint in (pages.blueprint, live.blueprint, api.blueprint, failures.blueprint, filters.blueprint):
        app.register_blueprint(blueprint)
    app.after_request(_protect)
    if load:
        loader.reader()
    return app


def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    # Static files set their own; a result must not stay in a browser's or a proxy's cache.
    response.headers.setdefault("Cache-Control", "no-store")
    return response
