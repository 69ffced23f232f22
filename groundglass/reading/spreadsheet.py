"""Results as CSV, one row each."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence

from groundglass.reading.results import SIDES, ZONES, Reading, Result

COLUMNS = (
    *("source", "patient_name", "patient_id", "study_date", "series", "status", "verdict", "probability"),
    *("involvement_percent", "coverage", "finding", "operating_point", "model", "model_version"),
    *("unread_images", "doubt", "category", "lesions", "right_percent", "left_percent"),
    *("lung_ml", "opacity_ml", "ground_glass_ml", "consolidation_ml", "severity_score", "grade"),
    *(f"{side}_{zone}_percent" for side in SIDES for zone in ZONES),
    "edited",
)


def heading(columns: Sequence[str] = COLUMNS) -> bytes:
    """With the byte-order mark that makes Excel read UTF-8."""
    return codecs.BOM_UTF8 + ",".join(columns).encode() + b"\r\n"


def columns_of(header: bytes) -> list[str]:
    return header.decode("utf-8-sig").strip().split(",")


def rows(results: Iterable[Result], columns: Sequence[str] = COLUMNS) -> bytes:
    return _lines(map(_row, results), columns)


def of_objects(objects: Iterable[object], columns: Sequence[str], header: bool = True) -> bytes:
    lines = _lines(({column: getattr(item, column) for column in columns} for item in objects), columns)
    return heading(columns) + lines if header else lines


def _lines(records: Iterable[dict[str, object]], columns: Sequence[str]) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows({column: _inert(value) for column, value in record.items()} for record in records)
    return text.getvalue().encode()


def _row(result: Result) -> dict[str, object]:
    row: dict[str, object] = {"source": result.source, "status": result.status}
    if patient := result.patient:
        row |= {"patient_name": patient.name, "patient_id": patient.id, "study_date": patient.study_date}
    if result.status == "refused":
        return row | {"finding": result.message}
    return (
        row
        | _findings(result)
        | {
            "series": result.series.description,
            "verdict": result.verdict,
            "probability": result.probabilities[result.positive],
            "involvement_percent": result.involvement_percent,
            "coverage": result.coverage,
            "finding": result.summary,
            "operating_point": result.operating_point.name,
            "model": result.model,
            "model_version": result.model_version,
            "unread_images": result.unread_images,
            "doubt": result.operating_point.doubt,
        }
    )


def _findings(reading: Reading) -> dict[str, object]:
    """What a reading leaves out is an empty cell."""
    severity = reading.severity
    return {
        **vars(reading.involvement["both"]),
        **{f"{side}_percent": part.percent for side, part in reading.involvement.items()},
        **{f"{zone.side}_{zone.zone}_percent": zone.percent for zone in reading.zones or ()},
        "category": reading.category,
        "lesions": None if reading.lesions is None else len(reading.lesions),
        "severity_score": severity and severity.score,
        "grade": severity and severity.grade,
        "edited": "yes" if reading.edited else "no",
    }


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, even in quotes."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
