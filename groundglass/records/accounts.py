"""Accounts and their passwords."""

import re
import secrets
import unicodedata
from collections.abc import Sequence
from functools import cache

from sqlalchemy import delete, exc, select
from sqlalchemy.orm import Session
from werkzeug.security import check_password_hash, generate_password_hash

from groundglass.errors import ChoiceError
from groundglass.records.audit import OPERATOR, Actor
from groundglass.records.database import Database
from groundglass.records.tables import Account, Credential

NAME = re.compile(r"\w[\w.@-]{0,99}")
SHORTEST_PASSWORD = 12


def add(database: Database, name: str, password: str, role: str) -> None:
    if not NAME.fullmatch(name := plain(name)):
        raise ChoiceError("A name has up to 100 letters, digits and . _ @ -, with no space.")
    account = Account(name=name, password_hash=_hashed(password), role=role)
    try:
        with database.begin() as session:
            session.add(account)
            OPERATOR.did(session, f"add-{role}", name)
    except exc.IntegrityError:
        raise ChoiceError(f"There is already an account named {name}.") from None


def set_disabled(database: Database, name: str, disabled: bool) -> None:
    """Disabling also ends its logins and revokes its tokens."""
    with database.begin() as session:
        account = named(session, name)
        account.disabled = disabled
        if disabled:
            session.execute(delete(Credential).where(Credential.account_id == account.id))
        OPERATOR.did(session, "disable" if disabled else "enable", account.name)


def set_password(database: Database, actor: Actor, name: str, password: str) -> None:
    """Ends its logins and revokes its tokens: whoever knew the old password may have made them."""
    hashed = _hashed(password)
    with database.begin() as session:
        account = named(session, name)
        account.password_hash = hashed
        session.execute(delete(Credential).where(Credential.account_id == account.id))
        actor.did(session, "set-password", account.name)


def everyone(database: Database) -> Sequence[Account]:
    with database.begin() as session:
        return session.scalars(select(Account).order_by(Account.name)).all()


def find(database: Database, name: str) -> Account | None:
    if not NAME.fullmatch(name := plain(name)):
        return None
    with database.begin() as session:
        return session.scalar(select(Account).where(Account.name == name))


def admits(account: Account | None, password: str) -> bool:
    """Takes as long for a name that has no account."""
    right = check_password_hash(account.password_hash if account else _decoy(), unicodedata.normalize("NFKC", password))
    return right and account is not None and not account.disabled


def named(session: Session, name: str) -> Account:
    if account := session.scalar(select(Account).where(Account.name == plain(name))):
        return account
    raise ChoiceError(f"There is no account named {name}. `groundglass users list` shows them.")


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _hashed(password: str) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise ChoiceError(f"A password needs at least {SHORTEST_PASSWORD} characters.")
    return generate_password_hash(unicodedata.normalize("NFKC", password))


@cache
def _decoy() -> str:
    return generate_password_hash(secrets.token_hex())
