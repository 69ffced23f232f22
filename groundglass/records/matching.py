"""Match what a clinician types against the history's patients, ids and dates."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import ColumnElement, false, or_

from groundglass.records.tables import Entry

MOST_WORDS = 20
SHORTEST_PART_OF_A_NUMBER = 4
UNDECOMPOSED = str.maketrans(
    dict(zip("øłđðħıŧ", "olddhit", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("'`\u00b4\u2018\u2019\u02bb\u02bc")
)
"""Letters that Unicode does not take apart into a plain one and an accent, and the apostrophes, which are dropped."""
DATES = {
    r"\d{8}": ("%Y%m%d",),
    r"\d{4}-\d\d?-\d\d?": ("%Y-%m-%d",),
    r"\d\d?-\d\d?-\d{4}": ("%d-%m-%Y", "%m-%d-%Y"),
    r"\d{4}-\d\d": ("%Y-%m",),
}


def searchable(*texts: str) -> str:
    """Plain lower-case words and numbers, each between spaces. Entries hold this, so a change needs a migration."""
    plain = unicodedata.normalize("NFKD", " ".join(texts).casefold().translate(UNDECOMPOSED))
    letters = "".join(char for char in plain if not unicodedata.combining(char)).translate(UNDECOMPOSED)
    return " ".join(["", *re.findall(r"\d+|[^\W\d_]+", letters), ""])


def conditions(typed: str) -> list[ColumnElement[bool]]:
    """One for each word, which may be the study's date or part of a name, an id or a file's name."""
    words = re.findall(r"[^\s,^]+", typed)[:MOST_WORDS]
    return [or_(_in_words(word), *map(Entry.study_date.startswith, _dates(word))) for word in words]


def _in_words(word: str) -> ColumnElement[bool]:
    """Letters match anywhere. A short number must be whole, or "12" would find every id with those digits in it."""
    if not (parts := searchable(word).split()):
        return false()
    before, after = (" " * (end.isdigit() and len(end) < SHORTEST_PART_OF_A_NUMBER) for end in (parts[0], parts[-1]))
    return Entry.words.contains(f"{before}{' '.join(parts)}{after}", autoescape=True)


def _dates(word: str) -> Iterator[str]:
    """Each day, or the month, that it may mean."""
    dashed = re.sub(r"[./]", "-", word)
    for form in (form for shape, forms in DATES.items() if re.fullmatch(shape, dashed) for form in forms):
        with contextlib.suppress(ValueError):
            yield datetime.strptime(dashed, form).strftime("%Y-%m-%d" if "%d" in form else "%Y-%m")
