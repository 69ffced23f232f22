"""A deployment's database and chores, and who is asking."""

import threading
from dataclasses import dataclass, field
from datetime import timedelta

from flask import Flask, current_app, g, request

from groundglass import chores, logs
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import Account
from groundglass.settings import Settings


@dataclass(frozen=True)
class Site:
    settings: Settings
    database: Database
    _started: threading.Lock = field(default_factory=threading.Lock)

    @property
    def idle(self) -> timedelta:
        return timedelta(minutes=self.settings.idle_minutes)

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            chores.start(chores.tidying(self.database, self.settings))
            if self.settings.pacs_peer:
                from groundglass.pacs import sending

                chores.start(sending.chore(self.database, self.settings))


def site_of(app: Flask = current_app) -> Site:
    site: Site = app.extensions["groundglass-site"]
    return site


def database() -> Database:
    return site_of().database


def actor() -> Actor:
    """The account that is logged in."""
    return acting_as(g.account)


def acting_as(account: Account | None) -> Actor:
    address, request_id = request.remote_addr or "", logs.request_id.get() or ""
    if account is None:
        return Actor("(unknown)", address=address, request_id=request_id)
    return Actor(account.name, account.id, account.role == "admin", address, request_id)
