"""Logging in and out."""

import contextlib

from flask import Blueprint, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user, login_user
from flask_wtf.csrf import generate_csrf
from werkzeug.exceptions import TooManyRequests, Unauthorized

from groundglass.errors import Missing
from groundglass.records import accounts, audit, credentials, throttle
from groundglass.records.tables import Account
from groundglass.web.deployed.access import visitor
from groundglass.web.deployed.site import acting_as, actor, database, site_of
from groundglass.web.failures import from_script

blueprint = Blueprint("login", __name__)


@blueprint.route("/login", methods=["GET", "POST"])
def log_in() -> ResponseReturnValue:
    """A page's script logs in again in place, and goes nowhere."""
    if request.method != "POST":
        return render_template("login.html", no_accounts=not accounts.everyone(database()))
    try:
        if not (account := proven(request.form.get("name", ""), request.form.get("password", ""))):
            raise Unauthorized("The name or the password is wrong.")
    except (Unauthorized, TooManyRequests) as error:
        if from_script():
            raise
        return render_template("login.html", problem=error.description), error.code or 401, error.get_headers()
    # What was left undone is only for the person who left it.
    returning = session.get("account") in (None, account.id)
    onward, undone, typed = (session.get(name) if returning else None for name in ("next", "undone", "typed"))
    begin_login(account)
    if from_script():
        return state()
    if undone:
        flash(f"{undone} You can do it now.", "warning")
        session["typed"] = typed
    return redirect(onward or url_for("pages.upload"), 303)


@blueprint.route("/login/state", methods=["GET", "POST"])
def state() -> ResponseReturnValue:
    """A POST says that the person is at work on the page."""
    login, idle = current_user.credential, site_of().idle
    left = credentials.time_left(login, idle).total_seconds()
    return {"account": login.account.name, "seconds": left, "idle": idle.total_seconds(), "csrf": generate_csrf()}


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    with contextlib.suppress(Missing):
        credentials.end(database(), actor(), actor().name, current_user.credential.id)
    _clear_session(g.account)
    return redirect(url_for(".log_in"), 303)


def proven(name: str, password: str) -> Account | None:
    """The account, if that is its password. Throttled."""
    attempt = throttle.Attempt(database(), accounts.plain(name), request.remote_addr or "")
    if not attempt.allowed():
        wait = f"There were too many wrong passwords. Try again in {throttle.MINUTES} minutes."
        raise TooManyRequests(wait, retry_after=60 * throttle.MINUTES)
    account = accounts.find(database(), name)
    if accounts.admits(account, password):
        attempt.succeeded()
        return account
    attempt.failed()
    audit.note(database(), acting_as(account), "login-failed")
    return None


def begin_login(account: Account) -> None:
    _clear_session(account)
    secret = credentials.issue(database(), acting_as(account), account.name, credentials.LOGIN)
    login_user(visitor(credentials.LOGIN, secret))


def _clear_session(account: Account) -> None:
    """The CSRF token stays while the account does, so that its other tabs go on working."""
    token = session.get("csrf_token") if session.get("account") == account.id else None
    session.clear()
    session.update({"account": account.id} | ({"csrf_token": token} if token else {}))
