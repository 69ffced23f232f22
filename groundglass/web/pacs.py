"""The page's search of the PACS. The pacs extra is imported only when it is used."""

from flask import Blueprint, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from groundglass.errors import ChoiceError, PeerError
from groundglass.web.loading import loader_of
from groundglass.web.pages import result_page

blueprint = Blueprint("pacs", __name__, url_prefix="/pacs")


@blueprint.post("")
def find() -> ResponseReturnValue:
    """The local mode keeps nothing that a URL could stand for, so it answers at once."""
    number = request.form.get("number", "")
    if "remember" in g and number.strip():
        return redirect(url_for(".found", search=g.remember(number), _anchor="pacs"), 303)
    return _answer(number)


@blueprint.get("")
def found() -> ResponseReturnValue:
    number = g.recall(request.args.get("search", "")) if "recall" in g else None
    return _answer(number) if number else redirect(url_for("pages.upload"))


def _answer(number: str) -> ResponseReturnValue:
    from groundglass.pacs.archive import Archive

    archive = Archive(loader_of().settings)
    try:
        studies = archive.find(number)
    except (ChoiceError, PeerError) as error:
        return result_page([], sought=number, not_found=str(error)), 502 if isinstance(error, PeerError) else 400
    if note := g.get("audit"):
        note("search-pacs")
    return result_page([], sought=number, found=studies)
