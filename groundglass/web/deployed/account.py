"""One's own password and API tokens."""

from flask import Blueprint, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from groundglass.errors import ChoiceError, Missing
from groundglass.records import accounts, credentials
from groundglass.web.deployed.login import begin_login, proven
from groundglass.web.deployed.site import actor, database

blueprint = Blueprint("account", __name__, url_prefix="/account")


@blueprint.get("")
def show() -> str:
    tokens, secret = credentials.tokens_of(database(), actor().name), session.pop("new_token", None)
    return render_template("account.html", tokens=tokens, shortest=accounts.SHORTEST_PASSWORD, secret=secret)


@blueprint.post("/password")
def change_password() -> ResponseReturnValue:
    old, new, again = (request.form.get(field, "") for field in ("old", "new", "again"))
    if new != again:
        raise ChoiceError("The two new passwords differ.")
    if not proven(actor().name, old):
        raise ChoiceError("That is not your present password.")
    accounts.set_password(database(), actor(), actor().name, new)
    begin_login(g.account)
    flash("Your password is changed. Your other logins and your tokens have ended.")
    return redirect(url_for(".show"), 303)


@blueprint.post("/tokens")
def make_token() -> ResponseReturnValue:
    label = request.form.get("label", "")
    session["new_token"] = credentials.issue(database(), actor(), actor().name, credentials.TOKEN, label)
    return redirect(url_for(".show"), 303)


@blueprint.post("/tokens/<int(max=2147483647):number>/revoke")
def revoke_token(number: int) -> ResponseReturnValue:
    try:
        credentials.end(database(), actor(), actor().name, number)
        flash("The token is revoked.")
    except Missing:
        flash("That token was already revoked.")
    return redirect(url_for(".show"), 303)
