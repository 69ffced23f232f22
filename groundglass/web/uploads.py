"""From a multipart request to its readings, through one unlinked file."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, cast

from flask import Request, Response, g, request
from pydantic import TypeAdapter, ValidationError

from groundglass.errors import ChoiceError, Reason, Refusal
from groundglass.imaging.files import File, Spool
from groundglass.reading.findings import reject
from groundglass.reading.planes import Planes
from groundglass.reading.reader import Choices
from groundglass.reading.results import Result
from groundglass.reading.scoring import Watch
from groundglass.reading.study import Examined
from groundglass.web.loading import loader_of, reader_of

if TYPE_CHECKING:
    from groundglass.pacs.archive import Retrieval

UPLOAD = "upload"
PACS_STUDY = "pacs_study"
"""The field that names a study on the DICOMweb server, in place of files."""
PLACE = "place"
"""The field by which the page, sending the same files again, asks for one of their studies."""
CHOICES = TypeAdapter(Choices)
NO_FILE = "No file arrived. Send a scan in the multipart field named files, as curl -F files=@scan.zip does."
LARGEST_FORM = 2**16
"""For every request but a multipart one with scans: any other body is parsed in memory."""
LARGEST_READINGS = 2**26
TAKE_SCANS = {"pages.predict", "live.predict", "api.readings", "exports.dicom", "exports.labels"}


class Part(io.IOBase):
    """One file of the form. Parts arrive one after another, so each is a stretch of the spool."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self._start, self.size = spool, spool.size, 0

    def write(self, data: bytes) -> None:
        self.size += self._spool.write(data)

    def seek(self, *_: int) -> int:
        """Werkzeug rewinds a finished part; reading goes through `file` instead."""
        return 0

    def file(self, name: str) -> File:
        # A browser sends a chosen folder's files under their relative paths.
        origin, _, inner = name.replace("\\", "/").lstrip("/").partition("/")
        return self._spool.file(origin or UPLOAD, inner, self._start, self.size)


class UploadRequest(Request):
    parts = 0

    @cached_property
    def spool(self) -> Spool:
        return Spool()

    @cached_property
    def later(self) -> deque[Callable[[], None]]:
        """See `outlast`."""
        return deque()

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        self.parts += 1
        if self.parts > (limit := loader_of().settings.max_files):
            raise Refusal.past_limit("max_files", limit, "files")
        return cast(IO[bytes], Part(self.spool))

    def close(self) -> None:
        super().close()
        if "spool" in vars(self):
            self.spool.close()


def limit_the_body() -> None:
    if request.endpoint == "cards.revise":
        request.max_content_length = request.max_form_memory_size = LARGEST_READINGS
    elif request.endpoint not in TAKE_SCANS or request.mimetype != "multipart/form-data":
        request.max_content_length = LARGEST_FORM


@dataclass(frozen=True)
class Answer:
    result: Result
    planes: Planes | None
    """Of a study that was read."""


def read_request() -> list[Result]:
    return [answer.result for answer in answer_request()]


def answer_request(watch: Watch | None = None) -> Iterator[Answer]:
    """Parses the current request now. The answers come as they are asked for, on any thread."""
    own = cast(UploadRequest, request)
    retrieval, keep, later, spool = _retrieval(), g.get("keep"), own.later, own.spool

    def answer(examined: Examined) -> Answer:
        planes = Planes(examined, spool) if examined.scan else None
        if not keep:
            return Answer(examined.result, planes)
        return Answer(keep(examined, retrieval.instances if retrieval else (), planes, later.append), planes)

    return map(answer, _examine(retrieval, watch))


def examine_request() -> Iterator[Examined]:
    """As `read_request`, with the slices, without the rejected lesions, and with nothing put in the history."""
    rejected = rejected_lesions()
    for examined in _examine(_retrieval(), None):
        result = examined.result
        yield replace(examined, result=reject(result, rejected)) if result.status == "read" else examined


def rejected_lesions() -> list[int]:
    return sorted(map(int, re.findall(r"[0-9]{1,6}", request.form.get("rejected", ""))))


def _retrieval() -> "Retrieval | None":
    if not (study := request.form.get(PACS_STUDY)):
        return None
    from groundglass.pacs.archive import Archive

    return Archive(loader_of().settings).retrieval(study)


def _examine(retrieval: "Retrieval | None", watch: Watch | None) -> Iterator[Examined]:
    spool = cast(UploadRequest, request).spool
    examine = partial(reader_of().examine, place=request.form.get(PLACE, type=int))
    if retrieval:
        fetched, undelivered = retrieval.files("PACS", spool), lambda: retrieval.undelivered
        return examine("PACS", fetched, _choices(), spool, watch, from_pacs=True, undelivered=undelivered)
    parts = ((cast(Part, upload.stream), upload.filename or "") for upload in request.files.getlist("files"))
    # A file input left empty is sent as a part with no name and no bytes.
    files = [part.file(name) for part, name in parts if name or part.size]
    if not files:
        raise ChoiceError(NO_FILE)
    source = files[0].origin if len({file.origin for file in files}) == 1 else UPLOAD
    return examine(source, files, _choices(), spool, watch)


def outlast(response: Response) -> Response:
    """Keeps the spool open while the response is streamed, and for the work that was put off until it has gone."""
    own = cast(UploadRequest, request._get_current_object())  # type: ignore[attr-defined]
    if "spool" in vars(own) and (own.later or own.blueprint == "live"):
        spool, later = vars(own).pop("spool"), own.later

        @response.call_on_close
        def finish() -> None:
            with spool:
                while later:
                    later.popleft()()

    return response


def status_of(results: list[Result]) -> int:
    refusals = [result.reason for result in results if result.status == "refused"]
    return 200 if len(refusals) < len(results) else 413 if Reason.LIMIT in refusals else 422


def _choices() -> Choices:
    try:
        return CHOICES.validate_python({name: text.strip() for name, text in request.values.items() if text.strip()})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ChoiceError(f"{fault['loc'][0]}: {fault['msg']}.") from None
