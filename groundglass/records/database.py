"""Connect to SQLite or PostgreSQL, and bring its tables up to date."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import create_engine, event, exc, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from groundglass.errors import DatabaseDown, SetupError
from groundglass.records.errors import DatabaseUnwritable
from groundglass.records.tables import Secret, Table

LOCK = 0x67676C73
UNWRITABLE = {
    **dict.fromkeys(("25006", "SQLITE_READONLY"), "The database is read-only."),
    **dict.fromkeys(("53100", "SQLITE_FULL"), "The database's disk is full."),
}
"""By PostgreSQL's and SQLite's codes."""
CONNECTING: dict[str, dict[str, int]] = {
    "sqlite": {"timeout": 30},
    "postgresql": {"connect_timeout": 5, "tcp_user_timeout": 30_000},
}


class Database:
    """Connects on first use, so that a worker can start while the server is away. Safe to share between threads."""

    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
            self._backend = url.get_backend_name()
            # Parameters are patient data, and SQLAlchemy would quote them in its errors.
            self.engine = create_engine(
                url, connect_args=CONNECTING[self._backend], hide_parameters=True, pool_pre_ping=True
            )
        except ImportError:
            raise SetupError('PostgreSQL needs the postgres extra: pip install ".[postgres]".') from None
        except (exc.ArgumentError, KeyError, ValueError):
            raise SetupError("GROUNDGLASS_DATABASE_URL must be sqlite:///PATH or postgresql://HOST/NAME.") from None
        if self._backend == "sqlite":
            _make_private(url.database)
            event.listen(self.engine, "connect", _sqlite_settings)
        self._lock = text("BEGIN IMMEDIATE" if self._backend == "sqlite" else f"SELECT pg_advisory_xact_lock({LOCK})")
        self._migrated, self._migrating = False, threading.Lock()

    @contextlib.contextmanager
    def begin(self, alone: bool = False) -> Iterator[Session]:
        """One short transaction, whose rows can still be read afterwards. Those that are `alone` take turns."""
        try:
            with self._migrating:
                if not self._migrated:
                    self._migrate()
                    self._migrated = True
            with Session(self.engine, expire_on_commit=False) as session, session.begin():
                if alone:
                    session.execute(self._lock)
                yield session
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlstate", None) or "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            if code in UNWRITABLE:
                # After a failover, only a new connection leads to the server that takes writes.
                self.engine.dispose()
                raise DatabaseUnwritable(UNWRITABLE[code]) from None
            raise DatabaseDown("The database cannot be used: " + str(cause).partition("\n")[0]) from None

    def insert(self, table: type[Table]) -> Any:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table) if self._backend == "sqlite" else postgresql.insert(table)

    def secret(self, name: str) -> str:
        """Made at random on first use, and the same for every replica."""
        with self.begin() as session:
            if not session.get(Secret, name):
                fresh = self.insert(Secret).values(name=name, value=secrets.token_hex())
                session.execute(fresh.on_conflict_do_nothing())
            return session.get_one(Secret, name).value

    def _migrate(self) -> None:
        """In one transaction and under a lock, since replicas start together."""
        from alembic import command, config, util

        with self.engine.begin() as connection:
            connection.execute(self._lock)
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "groundglass.records:migrations")
            try:
                command.upgrade(options, "head")
            except util.CommandError:
                raise SetupError("The database was last used by a newer Groundglass. Upgrade this one.") from None


def _make_private(file: str | None) -> None:
    if file in (None, "", ":memory:"):
        raise SetupError("GROUNDGLASS_DATABASE_URL names no file, so the history would be lost.")
    try:
        if not (path := Path(str(file))).exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
    except OSError as error:
        raise SetupError(f"{file} cannot be made: {error.strerror}. Set GROUNDGLASS_DATABASE_URL.") from None


def _sqlite_settings(connection: Any, _: object) -> None:
    """Without secure_delete, a deleted reading would stay in the file's free pages."""
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
