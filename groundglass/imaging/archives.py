"""Open an upload's zips, tars and compressed files, within the limits. Nothing is written to a path that they name."""

import copy
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, cast

from groundglass.errors import Reason, Refusal
from groundglass.imaging import compression
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File
from groundglass.imaging.kinds import FOREIGN, VOLUMES, Kind, kind_of, refusal_of
from groundglass.imaging.studies import Skipped
from groundglass.imaging.unpacking import CLUTTER, Unpacker

DECOMPRESSORS = {Kind.GZIP: compression.from_gzip, Kind.BZIP2: compression.from_bzip2, Kind.XZ: compression.from_xz}
DIRECTORY_BYTES_A_FILE = 400
ZIP_DEFLATE64 = 9
TAR_BYTES_A_FILE = 4096
"""For its headers, long name and padding."""
TAR_SLACK = 2**20


@dataclass(frozen=True)
class Found:
    file: File
    kind: Kind
    refusal: Refusal | None = None
    """Why it is of no use."""

    @property
    def skipped(self) -> Skipped:
        return Skipped.refused(self.file.name, self.refusal or Refusal(Reason.UNSUPPORTED))


def unpack(files: Iterable[File], unpacker: Unpacker) -> Iterator[Found]:
    """Every file, with each archive that opens replaced by what it holds. Raises a refusal past a limit."""
    listed = []
    for file in files:
        unpacker.count("max_files", 1)
        unpacker.count("max_upload_bytes", file.size)
        listed.append(file)
    return (found for file in listed for found in _opened(file, unpacker, depth=0))


def _opened(file: File, unpacker: Unpacker, depth: int) -> Iterator[Found]:
    if CLUTTER.search(file.name):
        yield Found(file, Kind.CLUTTER)
        return
    kind, members = Kind.DICOM, None
    try:
        with refusing_damage():
            if (kind := kind_of(file)) in DECOMPRESSORS:
                file, kind = _decompressed(file, kind, unpacker)
            if kind in (Kind.ZIP, Kind.TAR, *DECOMPRESSORS):
                members = _members(file, kind, unpacker, depth)
    except Refusal as refusal:
        if refusal.reason is Reason.LIMIT:
            raise
        yield Found(file, kind, refusal.bare())
        return
    if members is None:
        yield Found(file, kind, refusal_of(kind))
    for member in members or ():
        yield from _opened(member, unpacker, depth + 1)


def _decompressed(file: File, packing: Kind, unpacker: Unpacker) -> tuple[File, Kind]:
    """A tar or a volume says how large it is, so it is left to be measured before it is unpacked."""
    content = compression.decompressed(file, DECOMPRESSORS[packing])
    if (kind := kind_of(content)) in (Kind.TAR, *VOLUMES):
        return content, kind
    if kind in FOREIGN:
        return file, kind
    with content.open() as stream:
        return unpacker.spooled(file, unpacker.counted(compression.pieces(stream))), kind


def _members(file: File, kind: Kind, unpacker: Unpacker, depth: int) -> list[File]:
    if depth >= (limit := unpacker.settings.max_nesting):
        raise Refusal.past_limit("max_nesting", limit, "archives inside one another")
    if kind is Kind.ZIP:
        return _zip_members(file, unpacker)
    return _tar_members(file, unpacker) if kind is Kind.TAR else [file]


def _inside(archive: File, name: str) -> File:
    parts = [part for part in (archive.inner, *name.replace("\\", "/").split("/")) if part not in ("", ".")]
    text = "/".join(parts).encode(errors="surrogateescape").decode(errors="replace")
    return File(archive.origin, text, archive.size, archive.open)


def _zip_members(file: File, unpacker: Unpacker) -> list[File]:
    stream, most = unpacker.seekable(file).open(), unpacker.settings.max_files
    # ZipFile builds an object for every entry before it can say how many there are.
    end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > max(2**20, most * DIRECTORY_BYTES_A_FILE):  # type: ignore[attr-defined]
        raise Refusal.past_limit("max_files", most, "files")
    archive = zipfile.ZipFile(stream)
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    unpacker.count("max_files", len(entries))
    unpacker.count("max_unpacked_bytes", sum(entry.file_size for entry in entries))
    if any(entry.flag_bits & 1 for entry in entries):
        raise Refusal(Reason.ENCRYPTED)
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, ZIP_DEFLATE64) for entry in entries):
        # zipfile puts no bound on what a bzip2 or LZMA block expands to.
        raise Refusal(Reason.UNSUPPORTED, "This zip uses a rare compression method. Unpack it and send the files.")
    return [_zip_member(_inside(file, entry.filename), archive, entry) for entry in entries]


def _zip_member(named: File, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> File:
    member = replace(named, size=entry.file_size, open=partial(archive.open, entry), streamed=True)
    if entry.compress_type != ZIP_DEFLATE64:
        return member
    # zipfile cannot inflate this, but it hands over the packed bytes if told that they are stored.
    packed = copy.copy(entry)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
    packed.CRC = cast(int, None)
    return compression.decompressed(replace(member, open=partial(archive.open, packed)), partial(_checked, entry))


def _checked(entry: zipfile.ZipInfo, packed: IO[bytes]) -> Iterator[bytes]:
    size = checksum = 0
    for piece in compression.from_deflate64(packed):
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
        if size > entry.file_size or (size == entry.file_size and checksum != entry.CRC):
            raise zipfile.BadZipFile
        yield piece
    if size < entry.file_size:
        raise EOFError


def _tar_members(file: File, unpacker: Unpacker) -> list[File]:
    """A tar that is cut short is refused whole, as nothing says how much of the scan it lacks."""
    members = []
    with file.open() as stream:
        fenced = _Fenced(stream)
        with tarfile.open(fileobj=cast(Any, fenced), mode="r:", encoding="utf-8") as archive:
            for entry in archive:
                if entry.size < 0 or entry.issparse():
                    raise Refusal(Reason.UNSUPPORTED, "This tar holds sparse files. Unpack it and send the files.")
                unpacker.count("max_files", 1)
                unpacker.count("max_unpacked_bytes", entry.size)
                fenced.end += TAR_BYTES_A_FILE + entry.size * entry.isfile()
                if entry.isfile():
                    stream.seek(entry.offset_data)
                    members.append(unpacker.spooled(_inside(file, entry.name), compression.exactly(stream, entry.size)))
        # tarfile takes a missing or broken header for the end.
        if fenced.last != bytes(tarfile.BLOCKSIZE):
            raise EOFError
        stream.read(TAR_SLACK)  # The compression's checksum is checked only on reaching the end.
    return members


class _Fenced:
    """tarfile reads a long name or an extended header into memory, whatever length it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.tell, self.seek = stream, stream.tell, stream.seek
        self.end, self.last = TAR_SLACK, b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.end - self.tell():
            raise EOFError
        self.last = self._stream.read(size)
        return self.last
