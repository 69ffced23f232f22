"""The upload page, the result and the model cards."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markdown_it import MarkdownIt
from markupsafe import Markup

from groundglass.web.loading import reader_of
from groundglass.web.uploads import read_request

blueprint = Blueprint("pages", __name__)
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table")


@blueprint.get("/")
def upload() -> ResponseReturnValue:
    return render_template("upload.html", classifiers=reader_of().classifiers)


@blueprint.route("/predict", methods=["GET", "POST"])
def predict() -> ResponseReturnValue:
    if request.method != "POST":
        return redirect(url_for(".upload"))
    results, status = read_request()
    return render_template("results.html", results=results), status


@blueprint.get("/models")
def models() -> ResponseReturnValue:
    return render_template("models.html", classifiers=reader_of().classifiers)


@blueprint.app_template_filter()
def markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))  # noqa: S704 (the parser escapes HTML)


@blueprint.app_template_filter()
def percent(share: float) -> str:
    """No probability is shown as certain."""
    return ">99%" if share >= 0.995 else "<1%" if share < 0.005 else f"{share:.0%}"
