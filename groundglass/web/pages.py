"""The reading page, as the plain form gets it, and the model cards."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from groundglass.reading.results import Result
from groundglass.web.loading import loader_of, reader_of
from groundglass.web.uploads import read_request, status_of

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def upload() -> ResponseReturnValue:
    return result_page([])


@blueprint.route("/predict", methods=["GET", "POST"])
def predict() -> ResponseReturnValue:
    if request.method != "POST":
        return redirect(url_for(".upload"))
    results = read_request()
    return result_page(results), status_of(results)


@blueprint.get("/models")
def models() -> ResponseReturnValue:
    return render_template("models.html", reader=reader_of())


def result_page(results: list[Result], **shown: object) -> str:
    return render_template("upload.html", results=results, reader=reader_of(), settings=loader_of().settings, **shown)
