"""Who may come in. Every route needs an account unless it is named here."""

import contextlib
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from flask import Flask, Request, abort, current_app, g, redirect, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user
from flask_wtf import CSRFProtect
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from groundglass.errors import DatabaseDown
from groundglass.records import audit, credentials, faults
from groundglass.records.tables import Credential
from groundglass.web.deployed.keeping import keep
from groundglass.web.deployed.site import actor, database, site_of
from groundglass.web.failures import wants_json
from groundglass.web.local import is_proxied, names_this_machine

LOGIN_PAGE_FILES = {"css/bootstrap.min.css", "groundglass.css", "print.css", "icon.svg"}
PLAIN_HTTP = (
    "Passwords and scans would cross the network unencrypted, so plain HTTP works only at http://localhost. "
    "Use the https:// address. If you did, the operator must have the proxy pass Host and X-Forwarded-Proto, "
    "and set GROUNDGLASS_PROXIES."
)
NO_LOGIN = (
    "You are not logged in, or were idle too long. Reload the page; a program sends `Authorization: Bearer TOKEN`."
)

csrf = CSRFProtect()


@dataclass(frozen=True)
class Visitor(UserMixin):
    credential: Credential
    id: str
    """The credential's secret, which Flask-Login keeps in the cookie."""


class Sessions(SecureCookieSessionInterface):
    def open_session(self, app: Flask, request: Request) -> Any:
        with contextlib.suppress(DatabaseDown):
            _sign_with_the_sites_key(app)
        return super().open_session(app, request)

    def get_cookie_secure(self, app: Flask) -> bool:
        """Only http://localhost gets this far without TLS, and Safari would drop a secure cookie there."""
        return request.is_secure


def guard(app: Flask) -> None:
    app.config.update(SESSION_COOKIE_NAME="groundglass", WTF_CSRF_CHECK_DEFAULT=False, WTF_CSRF_TIME_LIMIT=None)
    app.session_interface = Sessions()
    logins = LoginManager(app, add_context_processor=False)
    logins.session_protection = None
    logins.user_loader(partial(visitor, credentials.LOGIN))
    logins.request_loader(_by_token)
    csrf.init_app(app)
    app.before_request(_admit)


def visitor(kind: str, secret: str) -> Visitor | None:
    credential = credentials.check(database(), kind, secret, timedelta(minutes=site_of().settings.idle_minutes))
    return Visitor(credential, secret) if credential else None


def _by_token(request: Request) -> Visitor | None:
    """A token is for programs: it opens no page, so it cannot make more tokens or change the password."""
    given = request.authorization
    usable = given and given.type == "bearer" and request.path.startswith(("/api/", "/metrics"))
    return visitor(credentials.TOKEN, given.token or "") if given and usable else None


def _sign_with_the_sites_key(app: Flask) -> None:
    if not app.secret_key:
        app.secret_key = site_of(app).database.secret("cookies")


def _admit() -> ResponseReturnValue | None:
    site_of().start()
    g.deployed = True
    if request.endpoint in ("static", "bootstrap.static") and (request.view_args or {})["filename"] in LOGIN_PAGE_FILES:
        return None
    if not current_app.secret_key:
        raise DatabaseDown("The database cannot be reached.")
    if request.endpoint == "api.health":
        faults.report(database(), "app", None)
        g.faults = faults.current(database())
        return None
    if not (request.is_secure or _on_localhost()):
        abort(403, PLAIN_HTTP)
    if current_user.is_authenticated:
        g.account = current_user.credential.account
        g.keep = partial(keep, site_of(), actor())
        g.audit = partial(audit.note, database(), actor())
    elif request.endpoint != "login.log_in":
        return _turn_away()
    by_token = current_user.is_authenticated and current_user.credential.kind == credentials.TOKEN
    if not by_token:
        csrf.protect()
    return None


def _on_localhost() -> bool:
    """By the address that the browser used: in a container, the peer is Docker's bridge."""
    return not is_proxied() and all(map(names_this_machine, filter(None, (request.host_url, request.origin))))


def _turn_away() -> ResponseReturnValue:
    if wants_json():
        raise Unauthorized(NO_LOGIN, www_authenticate=WWWAuthenticate("bearer"))
    if request.method == "GET" and request.blueprint not in (None, "bootstrap"):
        session["next"] = url_for(str(request.endpoint), **(request.view_args or {}))
    return redirect(url_for("login.log_in"), 303)
