"""Which of the studies that arrive are read."""

import re
from collections.abc import Iterable

from pydicom import Dataset

from groundglass.errors import Reason, Refusal
from groundglass.imaging.patients import age_of
from groundglass.pacs.receiving import ANYONE
from groundglass.settings import Settings


def objection(caller: str, headers: Iterable[Dataset], settings: Settings) -> Refusal | None:
    """A study whose age is not given is read."""
    wanted, described, years = settings.pacs_read_description, False, None
    for header in headers:
        years = age_of(header) if years is None else years
        texts = (str(header.get(keyword) or "") for keyword in ("StudyDescription", "SeriesDescription"))
        if described := wanted is None or any(re.search(wanted.pattern, text, re.IGNORECASE) for text in texts):
            break
    rules = {
        "Studies from this caller are not read.": not {caller, ANYONE} & set(settings.pacs_read_callers),
        f"The patient is under {settings.pacs_read_from_age}, and the model learned from adults.": (
            years is not None and years < settings.pacs_read_from_age
        ),
        "Neither the study's description nor a series' is one of those that are read.": not described,
    }
    return next((Refusal(Reason.NOT_ROUTED, message) for message, broken in rules.items() if broken), None)
