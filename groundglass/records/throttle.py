"""Throttle logins with `limits`, on counters in the database: its own stores are per process, or need Redis."""

import hmac
import time

import limits
from limits.storage import Storage
from sqlalchemy import delete, select

from groundglass.errors import DatabaseDown
from groundglass.records.database import Database
from groundglass.records.tables import Counter

MINUTES = 15
ONE_NAME_FROM_ONE_ADDRESS, ONE_NAME, ONE_ADDRESS = (limits.RateLimitItemPerMinute(n, MINUTES) for n in (5, 25, 100))
"""A stranger's guesses run out before they can lock a clinician out of their own desk."""


class Counters(Storage):
    STORAGE_SCHEME = None
    base_exceptions = DatabaseDown

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        add = self._database.insert(Counter).values(key=key, count=amount, expires=time.time() + expiry)
        add = add.on_conflict_do_update(index_elements=["key"], set_={"count": Counter.count + amount})
        with self._database.begin() as session:
            session.execute(delete(Counter).where(Counter.expires < time.time()))
            return int(session.scalar(add.returning(Counter.count)) or 0)

    def get(self, key: str) -> int:
        return counter.count if (counter := self._live(key)) else 0

    def get_expiry(self, key: str) -> float:
        return counter.expires if (counter := self._live(key)) else time.time()

    def clear(self, key: str) -> None:
        with self._database.begin() as session:
            session.execute(delete(Counter).where(Counter.key == key))

    def reset(self) -> None:
        with self._database.begin() as session:
            session.execute(delete(Counter))

    def check(self) -> bool:
        return self.get("") == 0

    def _live(self, key: str) -> Counter | None:
        with self._database.begin() as session:
            return session.scalar(select(Counter).where(Counter.key == key, Counter.expires >= time.time()))


class Attempt:
    """One try at a password. It is counted before the password is checked, so that parallel guesses count too."""

    def __init__(self, database: Database, name: str, address: str) -> None:
        self._limiter = limits.strategies.FixedWindowRateLimiter(Counters(database))
        self._address, hidden = address, _hidden(database, name)
        self._by_name = ((ONE_NAME_FROM_ONE_ADDRESS, f"{hidden} {address}"), (ONE_NAME, hidden))

    def allowed(self) -> bool:
        return self._limiter.test(ONE_ADDRESS, self._address) and all(self._limiter.hit(*own) for own in self._by_name)

    def failed(self) -> None:
        self._limiter.hit(ONE_ADDRESS, self._address)

    def succeeded(self) -> None:
        for own in self._by_name:
            self._limiter.clear(*own)


def forgive(database: Database, name: str) -> None:
    hidden = _hidden(database, name)
    with database.begin() as session:
        session.execute(delete(Counter).where(Counter.key.contains(hidden)))


def _hidden(database: Database, name: str) -> str:
    """People type passwords into the name field."""
    return hmac.new(database.secret("throttle").encode(), name.encode(), "sha256").hexdigest()
