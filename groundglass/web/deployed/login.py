"""Logging in and out."""

from flask import Blueprint, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user, login_user
from werkzeug.exceptions import TooManyRequests

from groundglass.records import accounts, audit, credentials, throttle
from groundglass.records.tables import Account
from groundglass.web.deployed.access import visitor
from groundglass.web.deployed.site import acting_as, actor, database

blueprint = Blueprint("login", __name__)


@blueprint.route("/login", methods=["GET", "POST"])
def log_in() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("login.html", no_accounts=not accounts.everyone(database()))
    if not (account := proven(request.form.get("name", ""), request.form.get("password", ""))):
        return render_template("login.html", wrong=True), 401
    onward = session.get("next") or url_for("pages.upload")
    begin_login(account)
    return redirect(onward, 303)


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    credentials.end(database(), actor(), actor().name, current_user.credential.id)
    session.clear()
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
    session.clear()
    secret = credentials.issue(database(), acting_as(account), account.name, credentials.LOGIN)
    login_user(visitor(credentials.LOGIN, secret))
