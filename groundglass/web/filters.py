"""How values are shown in the templates."""

import base64
import csv
import io

from flask import Blueprint
from markdown_it import MarkdownIt
from markupsafe import Markup

from groundglass.reading.results import Result, as_json

blueprint = Blueprint("filters", __name__)
blueprint.add_app_template_filter(as_json)
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table")

COLUMNS = (
    *("source", "patient_name", "patient_id", "study_date", "series", "status", "verdict", "probability"),
    *("involvement_percent", "coverage", "finding", "operating_point", "model", "model_version"),
)


@blueprint.app_template_filter()
def markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))  # noqa: S704 (the parser escapes HTML)


@blueprint.app_template_filter()
def percent(share: float) -> str:
    """No probability is shown as certain."""
    return ">99%" if share >= 0.995 else "<1%" if share < 0.005 else f"{share:.0%}"


@blueprint.app_template_filter()
def data_url(content: bytes, mimetype: str) -> str:
    return f"data:{mimetype};base64,{base64.b64encode(content).decode()}"


@blueprint.app_template_filter()
def as_csv(results: list[Result]) -> bytes:
    """With the byte-order mark that makes Excel read UTF-8."""
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _inert(value) for column, value in _row(result).items()} for result in results)
    return text.getvalue().encode("utf-8-sig")


def _row(result: Result) -> dict[str, object]:
    row: dict[str, object] = {"source": result.source, "status": result.status}
    if result.status == "refused":
        return row | {"finding": result.message}
    if patient := result.patient:
        row |= {"patient_name": patient.name, "patient_id": patient.id, "study_date": patient.study_date}
    return row | {
        "series": result.series.description,
        "verdict": result.verdict,
        "probability": result.probabilities[result.positive],
        "involvement_percent": result.involvement_percent,
        "coverage": result.coverage,
        "finding": result.summary,
        "operating_point": result.operating_point.name,
        "model": result.model,
        "model_version": result.model_version,
    }


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, even in quotes."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
