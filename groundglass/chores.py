"""What a deployment does unasked, again and again. Any number of processes may do the same chore."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from groundglass.errors import SetupError
from groundglass.logs import log_failure
from groundglass.records import credentials, history, scans, searches
from groundglass.records.database import Database
from groundglass.settings import Settings

log = logging.getLogger(__name__)
TIDY_SECONDS, AFTER_TROUBLE_SECONDS = 600, 10


@dataclass(frozen=True)
class Chore:
    work: Callable[[], None]
    seconds: int
    """Between one time and the next."""


def start(*chores: Chore) -> None:
    """Each on a thread of its own, so call it after any fork."""
    for chore in chores:
        threading.Thread(target=_repeat, args=[chore], name="chore", daemon=True).start()


def tidying(database: Database, settings: Settings) -> Chore:
    """Removes ended logins, old searches, and slices and readings past their time."""

    def tidy() -> None:
        credentials.forget_old_logins(database)
        searches.forget_old(database)
        scans.remove_older(database, settings.viewer_days)
        if settings.retention_days:
            history.remove_older(database, settings.retention_days)

    return Chore(tidy, TIDY_SECONDS)


def _repeat(chore: Chore) -> None:
    while True:
        pause = AFTER_TROUBLE_SECONDS
        try:
            chore.work()
            pause = chore.seconds
        except SetupError as error:
            log.warning("%s", error)
        except Exception as error:
            log_failure(log, error, "a chore")
        time.sleep(pause)
