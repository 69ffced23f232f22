"""What a DICOM header says about the patient and the order."""

import re
from datetime import date

from pydicom import Dataset

from groundglass.imaging.dicom.values import text
from groundglass.imaging.studies import Patient

A_YEAR_IN = {"Y": 1, "M": 12, "W": 52, "D": 365}


def patient_of(dataset: Dataset) -> Patient:
    name, identifier, day = (text(dataset, keyword) for keyword in ("PatientName", "PatientID", "StudyDate"))
    iso = f"{day[:4]}-{day[4:6]}-{day[6:]}" if len(day) == 8 else day
    born = _date(dataset, "PatientBirthDate")
    return Patient(" ".join(name.replace("^", " ").split()), identifier, iso, born.isoformat() if born else None)


def accession_of(dataset: Dataset) -> str:
    return text(dataset, "AccessionNumber")


def time_of(dataset: Dataset) -> str:
    """The study's time of day as HH:MM, or nothing."""
    stated = re.match(r"\s*(\d\d):?(\d\d)", text(dataset, "StudyTime"))
    return f"{stated[1]}:{stated[2]}" if stated else ""


def age_of(dataset: Dataset) -> int | None:
    """The patient's age in whole years at the time of the study, or None where the header does not say.

    The stated age comes first, as anonymisers move dates of birth. Their placeholders are not newborns: an age of
    0 years, and a birth on the day of the study. A real infant's age is written in days, weeks or months.
    """
    if stated := re.fullmatch(r"(\d{1,3})([YMWD]?)", text(dataset, "PatientAge").strip().upper()):
        count, unit = int(stated[1]), stated[2] or "Y"
        if count or unit != "Y":
            return count // A_YEAR_IN[unit]
    born, scanned = _date(dataset, "PatientBirthDate"), _date(dataset, "StudyDate")
    if born is None or scanned is None or born >= scanned:
        return None
    return scanned.year - born.year - ((scanned.month, scanned.day) < (born.month, born.day))


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(re.sub(r"[^0-9]", "", text(dataset, keyword)))
    except ValueError:
        return None
