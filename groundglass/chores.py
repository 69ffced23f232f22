"""What a deployment does unasked: remove old readings, and send released results. Any number of processes may."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from groundglass.errors import SetupError
from groundglass.logs import log_failure
from groundglass.records import credentials, history
from groundglass.records.database import Database
from groundglass.settings import Settings

log = logging.getLogger(__name__)
TIDY_SECONDS, SEND_SECONDS, AFTER_TROUBLE_SECONDS = 600, 1, 10


def start(database: Database, settings: Settings) -> None:
    """After any fork."""
    chores = [(partial(_tidy, database, settings), TIDY_SECONDS)]
    if settings.pacs_peer:
        from groundglass.pacs.sending import send_due

        chores.append((partial(send_due, database, settings), SEND_SECONDS))
    for chore in chores:
        threading.Thread(target=_repeat, args=chore, name="chore", daemon=True).start()


def _tidy(database: Database, settings: Settings) -> None:
    credentials.forget_old_logins(database)
    if settings.retention_days:
        history.remove_older(database, settings.retention_days)


def _repeat(chore: Callable[[], None], seconds: int) -> None:
    while True:
        pause = AFTER_TROUBLE_SECONDS
        try:
            chore()
            pause = seconds
        except SetupError as error:
            log.warning("%s", error)
        except Exception as error:
            log_failure(log, error, "a chore")
        time.sleep(pause)
