"""Who may come in. Every route needs an account unless it is named here."""

import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flask import Flask, Request, Response, abort, current_app, g, jsonify, redirect, request, session, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user
from flask_wtf.csrf import CSRFError, CSRFProtect
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from groundglass.errors import DatabaseDown
from groundglass.records import audit, credentials, faults, searches
from groundglass.records.tables import Credential
from groundglass.web.deployed.keeping import keep
from groundglass.web.deployed.site import actor, database, site_of
from groundglass.web.failures import from_script, own_referrer, wants_json
from groundglass.web.local import is_proxied, names_this_machine
from groundglass.web.undone import explained

LOGIN_PAGE_FILES = {"css/bootstrap.min.css", "groundglass.css", "print.css", "icon.svg"}
PLAIN_HTTP = (
    "Passwords and scans would cross the network unencrypted, so plain HTTP works only at http://localhost. "
    "Use the https:// address. If you did, the operator must have the proxy pass Host and X-Forwarded-Proto, "
    "and set GROUNDGLASS_PROXIES."
)
NO_LOGIN = "You are not logged in. A program sends `Authorization: Bearer TOKEN`."
ENDED = "Your login had ended."
OUT_OF_DATE = (
    "This page is out of date: someone else may have logged in since it was opened. Reload it, and try again. "
    "(It failed the CSRF check.)"
)
UNASKED = {"login.state", "entries.delivery", "entries.planes"}
"""Pages ask these of their own accord, so a GET of one does not keep a login going."""
DOORS = {"login.log_in", "login.log_out"}
"""These work from any of our own pages, however old its CSRF token."""
TYPED = ("diagnosis", "contribute")
"""The fields that are filled in again after a login. They ride in the cookie, so none may name a patient."""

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
    app.after_request(_redirect_for_script)


def visitor(kind: str, secret: str) -> Visitor | None:
    use = request.method != "GET" or request.endpoint not in UNASKED
    credential = credentials.check(database(), kind, secret, site_of().idle, use)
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
        g.remember, g.recall = (partial(way, database(), actor()) for way in (searches.remember, searches.recall))
    elif request.endpoint == "login.log_out":
        return redirect(url_for("login.log_in"), 303)
    elif request.endpoint != "login.log_in":
        return _turn_away()
    by_token = current_user.is_authenticated and current_user.credential.kind == credentials.TOKEN
    at_a_door = request.endpoint in DOORS and request.headers.get("Sec-Fetch-Site") == "same-origin"
    if not (by_token or at_a_door):
        try:
            csrf.protect()
        except CSRFError:
            abort(400, OUT_OF_DATE)
    return None


def _redirect_for_script(response: Response) -> Response:
    """A script would follow it unseen, and use up the next page's messages. So it is told where to go instead."""
    return jsonify(location=response.location) if response.status_code == 303 and from_script() else response


def _on_localhost() -> bool:
    """By the address that the browser used: in a container, the peer is Docker's bridge."""
    return not is_proxied() and all(map(names_this_machine, filter(None, (request.host_url, request.origin))))


def _turn_away() -> ResponseReturnValue:
    if wants_json():
        told = ENDED if from_script() or request.blueprint == "live" else NO_LOGIN
        raise Unauthorized(told, www_authenticate=WWWAuthenticate("bearer"))
    if request.method == "POST" and (page := own_referrer()):
        session["next"], session["undone"] = page, explained(ENDED)
        if request.endpoint == "entries.confirm":
            session["typed"] = {name: request.form.get(name, "")[:20] for name in TYPED} | (request.view_args or {})
    elif request.method == "GET" and request.blueprint not in (None, "bootstrap"):
        path, query = url_for(str(request.endpoint), **(request.view_args or {})), urlencode(request.args)[:200]
        session["next"] = f"{path}?{query}".rstrip("?")
    return redirect(url_for("login.log_in"), 303)
