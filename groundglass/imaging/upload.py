"""Sort an upload's files into studies. No slice is decoded here, but for a few whose scale is in doubt."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from natsort import natsorted

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging import volume_files
from groundglass.imaging.archives import Found, unpack
from groundglass.imaging.dicom.grouping import Stack, group
from groundglass.imaging.dicom.images import read_image
from groundglass.imaging.dicom.study import study_of
from groundglass.imaging.files import File, Spool
from groundglass.imaging.folders import Folders, folder_of, shelf_of
from groundglass.imaging.kinds import FOREIGN, VOLUMES, Kind
from groundglass.imaging.pictures import read_picture
from groundglass.imaging.studies import Series, Skipped, Study
from groundglass.imaging.unpacking import Unpacker
from groundglass.imaging.volume import Slice, Volume
from groundglass.imaging.window import from_lung_window
from groundglass.settings import Settings

NOTHING = "There is no scan in this upload. Send the CT's DICOM files, a volume, or PNG or JPEG slices."
UNORIENTED = "The volume does not say how it lies in the patient, so right and left are not told apart."


@dataclass(eq=False)
class _Scan:
    """The files of one DICOM study, or of one stack of pictures."""

    files: list[File]
    stacks: list[Stack] = field(default_factory=list)
    strays: list[Skipped] = field(default_factory=list)
    """Unreadable files that are taken for its own."""


def sort_upload(files: Iterable[File], settings: Settings, spool: Spool, one_study: bool = False) -> list[Study]:
    """Raises a refusal for an upload that is past a limit or holds nothing."""
    unpacker = Unpacker(settings, spool)
    found = natsorted(unpack(files, unpacker), key=lambda item: item.file.path.lower())
    folders = Folders(item.file for item in found)
    volumes, found = _volumes(found, unpacker)
    dicom, strays = _dicom(found, unpacker)
    readable = [scan for scan in dicom if any(image.frames for stack in scan.stacks for image in stack.images)]
    for scan in readable:
        folders.add(scan, scan.files)
    pictures = [item.file for item in found if item.kind is Kind.PICTURE and not item.refusal]
    beside = Counter(scan for file in pictures if folders.accompanies(file) for scan in folders.nearest(file))
    stacked = _stacked([file for file in pictures if not folders.accompanies(file)], one_study)
    strays = [item for item in _hand_out(strays, readable + stacked * one_study) if not _is_clutter(item, folders)]

    studies = [_dicom_study(scan, beside[scan], alone=len(dicom) == 1) for scan in dicom]
    studies += volumes.values()
    studies += [_picture_study(scan, settings.max_pixels, alone=len(stacked) == 1) for scan in stacked]
    for file in (*volumes, *(file for scan in stacked for file in scan.files)):
        folders.add(file.path if file in volumes else folder_of(file), [file])
    # Beside a scan, a file of no known kind is clutter, unless it is all that a patient's folder holds.
    if studies:
        strays = [s for s in strays if s.kind not in FOREIGN or not s.file.inner or folders.among_patients(s.file)]
    if not (studies := [*studies, *_unreadable(strays)]):
        raise Refusal(Reason.EMPTY, NOTHING)
    return studies


def study_of_volume(source: str, volume: Volume) -> Study:
    return Study(source, (Series(volume),), notes=() if volume.oriented else (UNORIENTED,))


def _volumes(found: list[Found], unpacker: Unpacker) -> tuple[dict[File, Study], list[Found]]:
    """Each volume file's study, and the files that are no part of a volume."""
    by_path = {posixpath.normpath(item.file.path): item.file for item in found}
    studies, used = {}, set()
    for item in [item for item in found if item.kind in VOLUMES]:
        file = item.file
        try:
            layout, data = volume_files.locate(file, item.kind, by_path)
            used.add(data.path)
            studies[file] = study_of_volume(file.path, volume_files.read_volume(file.name, layout, data, unpacker))
        except Refusal as refusal:
            studies[file] = Study(file.path, (), skipped=(Skipped.refused(file.name, _unless_a_limit(refusal)),))
    return studies, [item for item in found if item.kind not in VOLUMES and item.file.path not in used]


def _dicom(found: list[Found], unpacker: Unpacker) -> tuple[list[_Scan], list[Found]]:
    """The DICOM studies, and the files of any kind that are of no use."""
    images, strays = [], []
    for item in found:
        if item.refusal:
            strays.append(item)
        elif item.kind is Kind.DICOM:
            try:
                images.append(read_image(item.file, unpacker))
            except Refusal as refusal:
                strays.append(replace(item, refusal=_unless_a_limit(refusal)))
    return [_Scan([image.file for stack in own for image in stack.images], own) for own in group(images)], strays


def _unless_a_limit(refusal: Refusal) -> Refusal:
    """An upload that is past a limit is refused whole."""
    if refusal.reason is Reason.LIMIT:
        raise refusal
    return refusal.bare()


def _stacked(pictures: list[File], one_study: bool) -> list[_Scan]:
    """Pictures in different folders are never one scan."""
    stacks = defaultdict(list)
    for place, file in enumerate(pictures):
        stacks[folder_of(file) if one_study else place].append(file)
    return [_Scan(files) for files in stacks.values()]


def _hand_out(strays: list[Found], scans: list[_Scan]) -> Iterator[Found]:
    """An unreadable file named like a scan's slices, and lying among them, is one of them. Yields the rest."""
    shelves = defaultdict(list)
    for scan in scans if strays else ():
        for shelf in set(map(shelf_of, scan.files)):
            shelves[shelf].append(scan)
    for item in strays:
        if not (owners := shelves.get(shelf_of(item.file))):
            yield item
        for scan in owners or ():
            scan.strays.append(item.skipped)


def _is_clutter(stray: Found, folders: Folders) -> bool:
    """Patient CDs carry a viewer's files, and empty lock and marker files."""
    return folders.in_a_program(stray.file) or (stray.kind is Kind.EMPTY and folders.accompanies(stray.file))


def _dicom_study(scan: _Scan, pictures: int, alone: bool) -> Study:
    study = study_of(_source(scan.files, alone), scan.stacks, scan.strays)
    notes = (f"Pictures that came with the DICOM files were not read ({pictures}).",) if pictures else ()
    return replace(study, notes=(*study.notes, *notes))


def _picture_study(scan: _Scan, max_pixels: int, alone: bool) -> Study:
    slices = tuple(Slice(file.name, None, partial(_picture, file, max_pixels)) for file in scan.files)
    series = Series(Volume(slices), unread=len(scan.strays))
    return Study(_source(scan.files, alone and len(slices) > 1), (series,), skipped=tuple(scan.strays))


def _picture(file: File, max_pixels: int) -> Array:
    return from_lung_window(read_picture(file, max_pixels))


def _unreadable(strays: list[Found]) -> Iterator[Study]:
    """A folder of unreadable files is one refusal that names each. An archive or a loose file is a refusal alone."""
    rows = defaultdict(list)
    for place, item in enumerate(strays):
        together = item.file.inner and item.kind in (Kind.DICOM, Kind.EMPTY, *FOREIGN)
        rows[folder_of(item.file) if together else place].append(item)
    for items in rows.values():
        causes = tuple(item.skipped for item in sorted(items, key=lambda item: item.kind in FOREIGN))
        yield Study(_source([item.file for item in items], alone=False), (), skipped=causes)


def _source(files: list[File], alone: bool) -> str:
    """The shortest name that tells these files from the upload's others."""
    first = files[0]
    if len({file.origin for file in files}) > 1:
        return f"{first.path} and {len(files) - 1} more"
    if alone:
        return first.origin
    return "/".join(posixpath.commonprefix([file.path.split("/") for file in files]))
