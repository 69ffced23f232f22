"""Which of the studies that arrive are read."""

import re
from collections.abc import Iterable

from pydicom import Dataset

from groundglass.errors import Reason, Refusal
from groundglass.pacs.receiving import ANYONE
from groundglass.settings import Settings

A_YEAR_IN = {"Y": 1, "M": 12, "W": 52, "D": 365}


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


def age_of(header: Dataset) -> int | None:
    """In whole years at the time of the study. The stated age comes first, as anonymisers move dates of birth."""
    if stated := re.fullmatch(r"(\d{1,3})([YMWD]?)", str(header.get("PatientAge") or "").strip().upper()):
        return int(stated[1]) // A_YEAR_IN[stated[2] or "Y"]
    born, scanned = (re.sub(r"[^0-9]", "", str(header.get(key) or "")) for key in ("PatientBirthDate", "StudyDate"))
    return (int(scanned) - int(born)) // 10_000 if len(born) == len(scanned) == 8 else None
