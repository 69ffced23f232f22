"""Downloads that need the scan itself. The originals are not kept, so each takes a reading's form again."""

from importlib.util import find_spec

from flask import Blueprint, Response, abort, g, request

from groundglass.deflated import Deflated
from groundglass.reading.label_map import label_map
from groundglass.web.downloads import attachment, zipped
from groundglass.web.uploads import examine_request

blueprint = Blueprint("exports", __name__, url_prefix="/predict")
HAS_PACS_EXTRA = find_spec("highdicom") is not None


@blueprint.app_context_processor
def offered() -> dict[str, bool]:
    return {"makes_dicom": HAS_PACS_EXTRA}


@blueprint.post("/dicom")
def dicom() -> Response:
    from groundglass.pacs.results import with_results

    series, causes = request.form.get("series"), []
    files: dict[str, Deflated] = {}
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
    _audit("export-dicom")
    return attachment(zipped(files), "dicom-results.zip")


@blueprint.post("/labels")
def labels() -> Response:
    """The NIfTI label map of the first study, or of the one at the form's `place`."""
    examined = next(examine_request())
    if examined.result.status == "refused":
        abort(422, examined.result.message)
    content = label_map(examined)
    _audit("export-labels")
    return attachment(content, "labels.nii.gz")


def _audit(action: str) -> None:
    if note := g.get("audit"):
        reading = request.form.get("reading", "")
        note(action, reading if reading.isalnum() and len(reading) == 32 else "")
