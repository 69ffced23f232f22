"""The page's search of the PACS. The pacs extra is imported only when it is used."""

from flask import Blueprint, g, request

from groundglass.web.loading import loader_of
from groundglass.web.pages import result_page

blueprint = Blueprint("pacs", __name__)


@blueprint.post("/pacs")
def find() -> str:
    from groundglass.pacs.archive import Archive

    found = Archive(loader_of().settings).find(request.form.get("number", ""))
    if note := g.get("audit"):
        note("search-pacs")
    return result_page([], found=found)
