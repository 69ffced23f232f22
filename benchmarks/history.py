"""`python -m benchmarks.history [READINGS]`: the history's lists and Accuracy on SQLite, with 100,000 readings.

Each stored result is 8 kB, where a real one is some 240 kB, so that the database fits a small disk. That is still more
than a page of it, so a list that touched the results would show it in the bytes read.
"""

import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta

import psutil
from sqlalchemy import insert

from benchmarks.timing import seconds
from groundglass.records import accounts, accuracy, feedback, history, stored
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import WAITING, Entry, StoredResult, now

READINGS, RESULT_BYTES, AT_ONCE = 100_000, 8192, 1000


def fill(database: Database, account: int, count: int, result_bytes: int = RESULT_BYTES) -> None:
    """Half from the PACS and half that account's own. One in ten has a confirmed diagnosis."""
    rng, content, newest = random.Random(0), os.urandom(result_bytes), now()

    def entry(number: int) -> dict[str, object]:
        probability = rng.random()
        return {
            **dict.fromkeys(("asked_by", "source", "study_date", "accession"), "2020-04-01"),
            "id": f"{rng.getrandbits(128):032x}",
            "created": newest - timedelta(minutes=count - number),
            "account_id": account if number % 2 else None,
            "patient_name": f"Patient {number}",
            "patient_id": str(number),
            "words": f" pacs patient {number} {number} ",
            "scan": f"{rng.getrandbits(128):032x}",
            "series_uid": f"1.2.826.0.1.3680043.8.498.{rng.getrandbits(120)}",
            "verdict": "covid" if probability > 0.5 else "non-covid",
            "finding": "COVID-19 pattern in this scan",
            "positive": "covid",
            "probability": probability,
            "operating_point": "balanced",
            "model": "default",
            "model_hash": "0" * 64,
            "diagnosis": None if number % 10 else rng.choice(list(feedback.DIAGNOSES)),
            "delivery": None if number % 2 else WAITING,
        }

    for start in range(0, count, AT_ONCE):
        entries = [entry(number) for number in range(start, min(start + AT_ONCE, count))]
        results = [{"entry_id": one["id"], "version": stored.VERSION, "content": content} for one in entries]
        with database.begin() as session:
            session.execute(insert(Entry).execution_options(render_nulls=True), entries)
            session.execute(insert(StoredResult), results)


def questions(database: Database, clinician: Actor) -> dict[str, Callable[[], object]]:
    def page(search: history.Search) -> Callable[[], object]:
        return lambda: history.worklist(database, clinician, search, 0, 51, "search")

    return {
        "A clinician's first page": page(history.Search()),
        "Those that wait for release": page(history.Search(delivery=WAITING)),
        "A search that finds nothing": page(history.Search(words="nobody")),
        "Accuracy": lambda: accuracy.site_accuracy(database, clinician),
    }


def bytes_read(database: Database, work: Callable[[], object]) -> int:
    """On a new connection, which has nothing cached. Linux only."""
    database.engine.dispose()
    before = psutil.Process().io_counters().read_chars
    work()
    return int(psutil.Process().io_counters().read_chars - before)


def measure(count: int = READINGS) -> Iterator[tuple[str, float, int]]:
    """Each question with its seconds and the bytes that it reads."""
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/records.sqlite3")
        accounts.add(database, "benchmark", os.urandom(16).hex(), "clinician")
        [account] = accounts.everyone(database)
        fill(database, account.id, count)
        for name, work in questions(database, Actor(account.name, account.id)).items():
            yield name, seconds(work), bytes_read(database, work)
        database.engine.dispose()


if __name__ == "__main__":
    for name, taken, read in measure(*map(int, sys.argv[1:2])):
        print(f"{name}: {1000 * taken:.0f} ms, {read / 1e6:.1f} MB read")
