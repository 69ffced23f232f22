"""How values are shown in the templates."""

import base64
from datetime import UTC, datetime

from flask import Blueprint
from markdown_it import MarkdownIt
from markupsafe import Markup

from groundglass.reading import spreadsheet
from groundglass.reading.results import Reading, Result, as_json
from groundglass.reading.verdicts import percent
from groundglass.records.points import at_each_point

blueprint = Blueprint("filters", __name__)
blueprint.add_app_template_filter(as_json)
blueprint.add_app_template_filter(percent)
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table")


@blueprint.app_template_filter()
def markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))  # noqa: S704 (the parser escapes HTML)


@blueprint.app_template_filter()
def data_url(content: bytes, mimetype: str) -> str:
    return f"data:{mimetype};base64,{base64.b64encode(content).decode()}"


@blueprint.app_template_filter()
def as_csv(results: list[Result]) -> bytes:
    return spreadsheet.heading() + spreadsheet.rows(results)


@blueprint.app_template_filter()
def csv_line(result: Result) -> str:
    """As base64, since HTML would change its line ends."""
    return base64.b64encode(spreadsheet.rows([result])).decode()


@blueprint.app_template_filter()
def at_points(reading: Reading) -> list[Reading]:
    """At each of its model's operating points, after any threshold of its own."""
    stored = [point.name for point in reading.operating_points]
    readings = at_each_point(reading)
    return [readings[name] for name in (*(name for name in readings if name not in stored), *stored)]


@blueprint.app_template_filter()
def local_time(utc: datetime) -> str:
    return f"{utc.replace(tzinfo=UTC).astimezone():%Y-%m-%d %H:%M %Z}"
