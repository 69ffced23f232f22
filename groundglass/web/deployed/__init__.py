"""The deployed mode: the same app behind accounts, with a history."""

from flask import Flask
from werkzeug.middleware.proxy_fix import ProxyFix

from groundglass.records.database import Database
from groundglass.settings import Settings, read_settings
from groundglass.web import unguarded_app
from groundglass.web.deployed import access, account, entries, history_api, login, monitoring, oversight, worklist
from groundglass.web.deployed.site import Site


def create_app(settings: Settings | None = None) -> Flask:
    """Loads no model and starts no thread, so the process may yet fork."""
    settings = settings or read_settings()
    app = unguarded_app(settings)
    app.extensions["groundglass-site"] = Site(settings, Database(settings.database_url.get_secret_value()))
    if settings.proxies:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=settings.proxies, x_proto=1)  # type: ignore[method-assign]
    for part in (monitoring, login, account, worklist, entries, history_api, oversight):
        app.register_blueprint(part.blueprint)
    access.guard(app)
    return app
