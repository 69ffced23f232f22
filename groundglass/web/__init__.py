"""The pages and the JSON API. `create_app` is the local mode, and `deployed.create_app` the deployed one."""

import logging
from typing import Any

from flask import Flask, Response
from flask_bootstrap import Bootstrap5
from flask_talisman import Talisman

from groundglass.logs import log_failure
from groundglass.settings import Settings, bundled, read_settings
from groundglass.web import api, cards, example, exports, failures, filters, live, local, pacs, pages
from groundglass.web.loading import Loader, reader_of
from groundglass.web.uploads import UploadRequest, limit_the_body, outlast

POLICY = {
    **dict.fromkeys(("default-src", "frame-ancestors", "base-uri"), "'none'"),
    **dict.fromkeys(("script-src", "style-src", "connect-src", "form-action"), "'self'"),
    "img-src": "'self' data:",
}


class App(Flask):
    request_class = UploadRequest

    def log_exception(self, exc_info: Any) -> None:
        log_failure(self.logger, exc_info[1], "a request")


def create_app(settings: Settings | None = None) -> Flask:
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    app = unguarded_app(settings or read_settings())
    app.before_request(local.only_this_machine)
    reader_of(app)
    return app


def unguarded_app(settings: Settings) -> Flask:
    """What both modes share. Each adds its own rule for who may come in."""
    app = App(__name__, template_folder=bundled("templates"), static_folder=bundled("static"))
    app.config.update(
        BOOTSTRAP_SERVE_LOCAL=True,
        MAX_CONTENT_LENGTH=settings.max_upload_bytes,
        MAX_FORM_PARTS=settings.max_files + 20,
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.extensions["groundglass"] = Loader(settings)
    Bootstrap5(app)
    Talisman(
        app,
        content_security_policy=POLICY,
        force_https=False,
        frame_options="DENY",
        permissions_policy={},
        referrer_policy="same-origin",
        session_cookie_secure=False,
        strict_transport_security_include_subdomains=False,
    )
    for part in (pages, live, api, cards, example, exports, pacs, failures, filters):
        app.register_blueprint(part.blueprint)
    app.before_request(limit_the_body)
    app.after_request(outlast)
    app.after_request(_uncached)
    return app


def _uncached(response: Response) -> Response:
    # Static files set their own; a result must not stay in a browser's or a proxy's cache.
    response.headers.setdefault("Cache-Control", "no-store")
    return response
