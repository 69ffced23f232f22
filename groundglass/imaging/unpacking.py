"""One upload's running totals against the limits, and its room to unpack in."""

import re
from collections.abc import Iterable, Iterator

from groundglass.errors import Refusal
from groundglass.imaging.compression import pieces
from groundglass.imaging.files import File, Spool
from groundglass.settings import Settings

CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|(\.DS_Store|Thumbs\.db|desktop\.ini|DICOMDIR)$)", re.IGNORECASE)
UNITS = {
    "max_files": "files",
    "max_upload_bytes": "bytes an upload",
    "max_unpacked_bytes": "unpacked bytes",
    "max_frames": "slices",
}
MOST_DECODED_BYTES = 2**29
"""A thousand slices."""


class Unpacker:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self.settings, self._spool = settings, spool
        self._totals = dict.fromkeys(UNITS, 0)
        self._decoded_bytes = 0

    def count(self, setting: str, amount: int) -> None:
        """Raises a refusal once the total is past that setting's limit."""
        self._totals[setting] += amount
        if self._totals[setting] > (limit := getattr(self.settings, setting)):
            raise Refusal.past_limit(setting, limit, UNITS[setting])

    def counted(self, content: Iterable[bytes]) -> Iterator[bytes]:
        """For what does not say beforehand how large it is unpacked."""
        for piece in content:
            self.count("max_unpacked_bytes", len(piece))
            yield piece

    def allow_slice(self, shape: tuple[int, ...]) -> None:
        if shape[0] * shape[1] > (limit := self.settings.max_pixels):
            raise Refusal.past_limit("max_pixels", limit, "pixels a slice")

    def room_for(self, size: int) -> Spool | None:
        """Where to keep that many bytes which are slow to decode, while the upload has room left."""
        self._decoded_bytes += size
        return self._spool if self._decoded_bytes <= MOST_DECODED_BYTES else None

    def seekable(self, file: File) -> File:
        if not file.streamed:
            return file
        with file.open() as stream:
            return self.spooled(file, pieces(stream))

    def spooled(self, file: File, content: Iterable[bytes]) -> File:
        """The content, under the file's name."""
        start = self._spool.size
        for piece in content:
            self._spool.write(piece)
        return self._spool.file(file.origin, file.inner, start, self._spool.size - start)
