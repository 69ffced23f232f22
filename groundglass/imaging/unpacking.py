"""Open an upload's zips and tell its files apart by content, within the limits."""

import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import partial
from typing import IO

from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File, Spool
from groundglass.settings import Settings


class Kind(Enum):
    DICOM = auto()
    PICTURE = auto()
    ZIP = auto()


SIGNATURES = {
    # A DICOM preamble may hold anything, a TIFF header included, so this comes first.
    Kind.DICOM: re.compile(
        rb".{128}DICM|DICM|[\x02\x08]\x00[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20][A-Z]{2}", re.DOTALL
    ),
    Kind.ZIP: re.compile(rb"PK\x03\x04|PK\x05\x06"),
    Kind.PICTURE: re.compile(rb"\x89PNG|\xff\xd8\xff|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP|GIF8", re.DOTALL),
}
KNOWN_STRANGERS = {
    b"%PDF": "This is a PDF, not a scan. Send the CT's DICOM files, or PNG or JPEG slices.",
    b"Rar!": "This is a RAR archive. Unpack it and send the files, or a zip.",
    b"7z\xbc\xaf": "This is a 7z archive. Unpack it and send the files, or a zip.",
    b"\x1f\x8b": "This is a gzip file, such as a tar.gz or a NIfTI volume. Send the DICOM files, or a zip of them.",
}
CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|(\.DS_Store|Thumbs\.db|desktop\.ini|DICOMDIR)$)", re.IGNORECASE)
DIRECTORY_BYTES_A_FILE = 400


class Unpacker:
    """Keeps one upload's running totals."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self.settings, self._spool = settings, spool
        self._totals = {"max_files": 0, "max_upload_bytes": 0, "max_unpacked_bytes": 0, "max_frames": 0}

    def count(self, setting: str, amount: int, unit: str) -> None:
        self._totals[setting] += amount
        if self._totals[setting] > (limit := getattr(self.settings, setting)):
            raise Refusal.past_limit(setting, limit, unit)

    def unpack(self, files: Iterable[File]) -> Iterator[tuple[File, Kind | Refusal]]:
        """Every file but the zips, with what it is or why it is of no use. Raises past a limit."""
        listed = []
        for file in files:
            self.count("max_files", 1, "files")
            self.count("max_upload_bytes", file.size, "bytes an upload")
            listed.append(file)
        return self._sorted(listed, depth=0)

    def seekable(self, file: File) -> File:
        return self.spooled(file, file.open()) if file.streamed else file

    def spooled(self, file: File, content: IO[bytes]) -> File:
        start = self._spool.size
        with content:
            shutil.copyfileobj(content, self._spool, 2**20)
        return self._spool.file(file.origin, file.inner, start, self._spool.size - start)

    def _sorted(self, files: list[File], depth: int) -> Iterator[tuple[File, Kind | Refusal]]:
        for file in files:
            if CLUTTER.search(file.name):
                continue
            try:
                with refusing_damage():
                    kind = _kind_of(file)
                    members = self._members(file, depth) if kind is Kind.ZIP else None
            except Refusal as refusal:
                if refusal.reason is Reason.LIMIT:
                    raise
                yield file, refusal
            else:
                yield from [(file, kind)] if members is None else self._sorted(members, depth + 1)

    def _members(self, file: File, depth: int) -> list[File]:
        if depth >= self.settings.max_nesting:
            raise Refusal.past_limit("max_nesting", self.settings.max_nesting, "zips inside one another")
        stream = self.seekable(file).open()
        # ZipFile builds an object for every entry before it can say how many there are.
        end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
        if end and end[zipfile._ECD_SIZE] > max(2**20, self.settings.max_files * DIRECTORY_BYTES_A_FILE):  # type: ignore[attr-defined]
            raise Refusal.past_limit("max_files", self.settings.max_files, "files")
        archive = zipfile.ZipFile(stream)
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        self.count("max_files", len(entries), "files")
        self.count("max_unpacked_bytes", sum(entry.file_size for entry in entries), "unpacked bytes")
        if any(entry.flag_bits & 1 for entry in entries):
            raise Refusal(Reason.ENCRYPTED)
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            # zipfile cannot read Deflate64, and puts no bound on what a bzip2 or LZMA block expands to.
            raise Refusal(Reason.UNSUPPORTED, "This zip uses a rare compression method. Unpack it and send the files.")
        folder = f"{file.inner}/" if file.inner else ""
        return [
            File(
                file.origin,
                folder + entry.filename.replace("\\", "/"),
                entry.file_size,
                partial(archive.open, entry),
                True,
            )
            for entry in entries
        ]


def _kind_of(file: File) -> Kind:
    with file.open() as stream:
        head = stream.read(132)
    if not head:
        raise Refusal(Reason.EMPTY)
    for kind, signature in SIGNATURES.items():
        if signature.match(head):
            return kind
    if not head.strip(b"\0") and file.size < 132:
        raise Refusal(Reason.DAMAGED)
    raise Refusal(
        Reason.UNSUPPORTED, next((text for magic, text in KNOWN_STRANGERS.items() if head.startswith(magic)), "")
    )
