"""Fill the templates beside this file."""

import json
import os
import platform
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from groundglass.models.runtime import Runtime
from training.evaluation.charts import curves
from training.evaluation.metrics import Estimate


def machine(runtime: Runtime) -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, {runtime.device}"


def interval(estimate: Estimate | None, percent: bool = True) -> str:
    if estimate is None:
        return "–"
    value, low, high = (
        f"{100 * estimate[end]:.1f}" if percent else f"{estimate[end]:.3f}" for end in ("value", "low", "high")
    )
    return f"{value}{'%' if percent else ''} ({low}–{high})"


def as_published(accuracy: float | None) -> str:
    """With all the paper's digits."""
    return "–" if accuracy is None else f"{100 * accuracy:g}%"


_templates = Environment(
    loader=PackageLoader("training.evaluation"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters |= {"base64": lambda data: b64encode(data).decode(), "published": as_published}
_templates.filters |= {"interval": interval, "curves": curves, "percent": lambda x: "–" if x is None else f"{x:.1%}"}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def write_report(figures: dict[str, Any], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(figures, indent=1, default=str, allow_nan=False)
    (folder / "report.json").write_text(text + "\n", "utf-8")
    (folder / "report.html").write_text(render("report.html", **json.loads(text)), "utf-8")
    return folder / "report.html"
