"""The page's DICOM downloads and its search of the PACS. The pacs extra is imported only when they are used."""

from importlib.util import find_spec

from flask import Blueprint, Response, abort, g, request

from groundglass.web.downloads import attachment, zipped
from groundglass.web.loading import loader_of
from groundglass.web.pages import result_page
from groundglass.web.uploads import examine_request

blueprint = Blueprint("pacs", __name__)
HAS_EXTRA = find_spec("highdicom") is not None


@blueprint.app_context_processor
def offered() -> dict[str, bool]:
    return {"makes_dicom": HAS_EXTRA}


@blueprint.post("/predict/dicom")
def results() -> Response:
    """The same form as for a reading, sent again: the originals are not kept."""
    from groundglass.pacs.results import with_results

    series, causes = request.form.get("series"), []
    files: dict[str, bytes] = {}
    for examined in examine_request():
        result = examined.result
        if result.status == "refused":
            causes.append(result.message)
        elif not series or series in (result.series.uid, str(result.series.number)):
            noted, own = with_results(examined)
            files |= own
            causes += noted.result.notes[-1:] if noted.result.status == "read" else []
    if not files:
        abort(422, causes[-1])
    _audit("export-dicom", request.form.get("reading", ""))
    return attachment(zipped(files), "dicom-results.zip")


@blueprint.post("/pacs")
def find() -> str:
    from groundglass.pacs.archive import Archive

    found = Archive(loader_of().settings).find(request.form.get("number", ""))
    _audit("search-pacs")
    return result_page([], found=found)


def _audit(action: str, reading: str = "") -> None:
    if note := g.get("audit"):
        note(action, reading if reading.isalnum() and len(reading) == 32 else "")
