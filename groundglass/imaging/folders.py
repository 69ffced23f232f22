"""Judge by where a file lies whether it came with a DICOM study, or is a patient's all."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from groundglass.imaging.files import File

DISC = re.compile(r"(^|/)(DICOMDIR|autorun\.inf|[^/]*\.exe)$", re.IGNORECASE)
"""What lies at the top of a patient CD."""
PROGRAM = re.compile(r"\.(exe|dll|jar|app|html?|js|css)(/|$)", re.IGNORECASE)


def folder_of(file: File) -> str:
    return posixpath.dirname(file.path)


def shelf_of(file: File) -> tuple[str, str, bool]:
    """The same for files that lie together and are named alike, as a series' slices are."""
    stem, suffix = posixpath.splitext(posixpath.basename(file.name).lower())
    if suffix and not suffix[1:].isdigit():
        return folder_of(file), suffix, True
    return folder_of(file), "", any(map(str.isdigit, stem + suffix))


class Folders:
    """Which scans lie in or below each of an upload's folders. A scan is anything hashable."""

    def __init__(self, files: Iterable[File]) -> None:
        self._scans: dict[str, set[Hashable]] = defaultdict(set)
        self._homes: set[str] = set()
        self._discs: set[str] = set()
        self._programs: set[str] = set()
        for file in files:
            if DISC.search(file.inner):
                self._discs.add(folder_of(file))
            if PROGRAM.search(file.inner):
                self._programs.update(_upwards(file))

    def add(self, scan: Hashable, files: Iterable[File]) -> None:
        for file in {folder_of(file): file for file in files if file.inner}.values():
            self._homes.add(folder_of(file))
            for folder in _upwards(file):
                self._scans[folder].add(scan)

    def nearest(self, file: File) -> set[Hashable]:
        """The scans below the lowest of the file's folders that has any."""
        return next((self._scans[folder] for folder in _upwards(file) if folder in self._scans), set())

    def in_a_program(self, file: File) -> bool:
        """Whether it is part of a viewer that came with the scans."""
        branch = self._branch(file)
        return bool(self.nearest(file) and branch and branch[-1] in self._programs)

    def accompanies(self, file: File) -> bool:
        """Whether it came with the nearest scans: on their CD, in their viewer, or in a scan's own folder."""
        if not (scans := self.nearest(file)):
            return False
        folders, branch = list(_upwards(file)), self._branch(file)
        in_own_folder = folders[len(branch)] in self._homes or (not branch and len(scans) == 1)
        return in_own_folder or self.in_a_program(file) or not self._discs.isdisjoint(folders)

    def among_patients(self, file: File) -> bool:
        """Whether its folder has no scan, and stands beside those of several."""
        return len(self.nearest(file)) > 1 and bool(self._branch(file)) and not self.accompanies(file)

    def _branch(self, file: File) -> list[str]:
        """Its folders that have no scan below them, upwards."""
        return [folder for folder in _upwards(file) if folder not in self._scans]


def _upwards(file: File) -> Iterator[str]:
    """Its folders as far as its origin. A file that was handed over alone has none."""
    inner = file.inner
    while inner:
        inner = inner.rpartition("/")[0]
        yield f"{file.origin}/{inner}" if inner else file.origin
