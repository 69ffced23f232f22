"""Logins and API tokens. Both live in the database, so ending one takes effect on every replica at once."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select, update

from groundglass.errors import ChoiceError, Missing
from groundglass.records.accounts import named
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import Credential, now

LOGIN, TOKEN = "login", "token"
LONGEST_LOGIN = timedelta(hours=24)
USE_NOTED_EVERY = timedelta(seconds=10)


def issue(database: Database, actor: Actor, name: str, kind: str, label: str = "") -> str:
    """The secret, which cannot be had again."""
    secret = f"gg_{secrets.token_urlsafe()}"
    with database.begin() as session:
        account = named(session, name)
        if account.disabled:
            raise ChoiceError(f"The account {account.name} is disabled.")
        label = "".join(filter(str.isprintable, label))[:100]
        session.add(Credential(account_id=account.id, kind=kind, digest=_digest(secret), label=label))
        actor.did(session, "login" if kind == LOGIN else "make-token", account.name)
    return secret


def check(database: Database, kind: str, secret: str, idle: timedelta, use: bool = True) -> Credential | None:
    """What a page asks of its own accord is no `use`, and does not keep a login going."""
    with database.begin() as session:
        found = session.scalar(select(Credential).where(Credential.kind == kind, Credential.digest == _digest(secret)))
        if found is None or found.account.disabled or (kind == LOGIN and time_left(found, idle) < timedelta()):
            return None
        if use and now() - found.used > USE_NOTED_EVERY:
            session.execute(update(Credential).where(Credential.id == found.id).values(used=now()))
        return found


def time_left(login: Credential, idle: timedelta) -> timedelta:
    return min(login.used + idle, login.created + LONGEST_LOGIN) - now()


def tokens_of(database: Database, name: str) -> Sequence[Credential]:
    with database.begin() as session:
        own = select(Credential).where(Credential.account_id == named(session, name).id, Credential.kind == TOKEN)
        return session.scalars(own.order_by(Credential.id)).all()


def end(database: Database, actor: Actor, name: str, number: int) -> None:
    with database.begin() as session:
        account = named(session, name)
        own = delete(Credential).where(Credential.id == number, Credential.account_id == account.id)
        if not (kind := session.scalar(own.returning(Credential.kind))):
            raise Missing(f"{account.name} has no token {number}.")
        actor.did(session, "logout" if kind == LOGIN else "revoke-token", account.name)


def forget_old_logins(database: Database) -> None:
    with database.begin() as session:
        session.execute(delete(Credential).where(Credential.kind == LOGIN, Credential.created < now() - LONGEST_LOGIN))


def _digest(secret: str) -> str:
    """The secret is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()
