"""Files for the browser to save. Their names are fixed, so no patient's can reach a header."""

import io
import mimetypes
import zipfile
from collections.abc import Iterable, Iterator, Mapping

from flask import Response


def attachment(content: bytes | Iterator[bytes], name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(content, headers=headers, mimetype=mimetypes.guess_type(name)[0] or "application/gzip")


def zipped(files: Mapping[str, Iterable[bytes]]) -> bytes:
    """Each file is given in pieces."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            with archive.open(name, "w") as member:
                member.writelines(content)
    return stream.getvalue()
