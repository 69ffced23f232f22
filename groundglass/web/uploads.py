"""From a multipart request to its readings, through one unlinked file."""

import io
from functools import cached_property
from typing import IO, Any, cast

from flask import Request, request

from groundglass.errors import ChoiceError, Reason, Refusal
from groundglass.imaging.files import File, Spool
from groundglass.models.store import DEFAULT
from groundglass.reading.reader import Choices
from groundglass.reading.results import Reading, Refused, Result
from groundglass.web.loading import loader_of, reader_of

UPLOAD = "upload"
SWITCH = {"": False, "0": False, "false": False, "off": False, "1": True, "true": True, "on": True}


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

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        self.parts += 1
        if self.parts > (limit := loader_of().settings.max_files):
            raise Refusal.past_limit("max_files", limit, "files")
        return cast(IO[bytes], Part(self.spool))

    def close(self) -> None:
        super().close()
        if "spool" in vars(self):
            self.spool.close()


def read_request() -> tuple[list[Result], int]:
    """The results for the current request's `files`, and the HTTP status that goes with them."""
    parts = ((cast(Part, upload.stream), upload.filename or "") for upload in request.files.getlist("files"))
    # A file input left empty is sent as a part with no name and no bytes.
    files = [part.file(name) for part, name in parts if name or part.size]
    if not files:
        raise ChoiceError("No file arrived. Send a scan in the multipart field named files.")
    source = files[0].origin if len({file.origin for file in files}) == 1 else UPLOAD
    results = list(reader_of().read(source, files, _choices(), cast(UploadRequest, request).spool))
    if any(isinstance(result, Reading) for result in results):
        return results, 200
    return results, 413 if any(isinstance(r, Refused) and r.reason == Reason.LIMIT for r in results) else 422


def _choices() -> Choices:
    values = {name: value.strip() for name, value in request.values.items() if value.strip()}
    try:
        threshold = float(values["threshold"]) if "threshold" in values else None
    except ValueError:
        raise ChoiceError("The threshold must be a number from 0 to 1, such as 0.3.") from None
    one_study = SWITCH.get(values.get("one_study", "").lower())
    if one_study is None:
        raise ChoiceError("one_study must be true or false.")
    return Choices(
        values.get("model", DEFAULT), one_study, values.get("series"), values.get("operating_point"), threshold
    )
