"""Sort an upload's files into studies. Only headers are read here; no pixel is decoded."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from natsort import natsorted

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.dicom.frames import Frame, frames_of
from groundglass.imaging.dicom.header import read_header
from groundglass.imaging.dicom.series import Label, rank_series
from groundglass.imaging.files import File, Spool
from groundglass.imaging.patients import accession_of, age_of, patient_of
from groundglass.imaging.pictures import read_picture
from groundglass.imaging.studies import Patient, Series, Skipped, Study
from groundglass.imaging.unpacking import Kind, Unpacker
from groundglass.imaging.volume import Slice, Volume
from groundglass.imaging.window import from_lung_window
from groundglass.settings import Settings

CAUSES = [Reason.DAMAGED, Reason.UNSUPPORTED, Reason.NO_HOUNSFIELD, Reason.NOT_AXIAL, Reason.NOT_CT]
"""When a study has no series to read, the first of these that applies is its refusal."""


@dataclass
class _Gathered:
    """One DICOM study, as its files come in."""

    patient: Patient
    accession: str
    age: int | None
    files: list[File] = field(default_factory=list)
    frames: list[tuple[Label, Frame]] = field(default_factory=list)
    skipped: dict[object, Skipped] = field(default_factory=dict)

    def add(self, file: File, label: Label, frames: list[Frame] | Refusal) -> None:
        self.files.append(file)
        if not isinstance(frames, Refusal):
            self.frames += [(label, frame) for frame in frames]
        elif frames.reason is Reason.DAMAGED:
            self.skip(file, frames)
        else:
            skipped = replace(
                Skipped.refused(file.name, frames), series=label.uid, number=label.number, description=label.description
            )
            self.skipped.setdefault((label.uid, frames.reason), skipped)

    def skip(self, file: File, refusal: Refusal) -> None:
        self.skipped[id(file)] = Skipped.refused(file.name, refusal)


def sort_upload(files: Iterable[File], settings: Settings, spool: Spool, one_study: bool = False) -> list[Study]:
    """Raises a refusal for an upload that is past a limit or holds nothing."""
    unpacker = Unpacker(settings, spool)
    gathered: dict[tuple[str, ...], _Gathered] = {}
    pictures, strays = [], []
    for file, kind in natsorted(unpacker.unpack(files), key=lambda pair: pair[0].path.lower()):
        if kind is Kind.PICTURE:
            pictures.append(file)
        elif refusal := kind if isinstance(kind, Refusal) else _gather(file, unpacker, gathered):
            strays.append((file, refusal))
    if not (gathered or pictures or strays):
        raise Refusal(
            Reason.EMPTY, "There is no scan in this upload. Send the CT's DICOM files, or PNG or JPEG slices."
        )

    dicom = [study for study in gathered.values() if study.frames]
    strays = _hand_out(strays, dicom)
    origins = {file.origin for study in dicom for file in study.files if file.inner}
    beside = Counter(file.origin for file in pictures if file.origin in origins)
    studies = [_study(study, beside[study.files[0].origin], alone=len(gathered) == 1) for study in gathered.values()]
    pictures = [file for file in pictures if file.origin not in origins]
    for group in [pictures] if one_study and pictures else [[file] for file in pictures]:
        slices = tuple(Slice(file.name, None, partial(_picture, file, settings.max_pixels)) for file in group)
        studies.append(Study(_source(group, alone=len(group) > 1), (Series(Volume(slices)),)))
    # Beside a scan, a file of no known kind inside a folder or a zip is clutter.
    worth_naming = [
        (file, refusal) for file, refusal in strays if not (file.inner and refusal.reason is Reason.UNSUPPORTED)
    ]
    for file, refusal in worth_naming if studies or worth_naming else strays[:1]:
        studies.append(Study(file.path, (), skipped=(Skipped.refused(file.name, refusal),)))
    return studies


def _picture(file: File, max_pixels: int) -> Array:
    return from_lung_window(read_picture(file, max_pixels))


def _gather(file: File, unpacker: Unpacker, gathered: dict[tuple[str, ...], _Gathered]) -> Refusal | None:
    """Add the file to its study. Returns the refusal of a file too damaged to say which that is."""
    label = None
    frames: list[Frame] | Refusal
    try:
        with refusing_damage():
            header = read_header(file, unpacker)
            dataset = header.dataset
            if header.pixel_span is None and "SeriesInstanceUID" not in dataset:
                raise Refusal(Reason.DAMAGED)
            patient = patient_of(dataset)
            key = (str(dataset.get("StudyInstanceUID", "")), patient.id, patient.name)
            accession, age, label = accession_of(dataset), age_of(dataset), Label.of(dataset)
            frames = frames_of(header, unpacker)
    except Refusal as refusal:
        if refusal.reason is Reason.LIMIT:
            raise
        if label is None:
            return refusal
        frames = refusal
    gathered.setdefault(key, _Gathered(patient, accession, age)).add(file, label, frames)
    return None


def _hand_out(strays: list[tuple[File, Refusal]], studies: list[_Gathered]) -> list[tuple[File, Refusal]]:
    """An unreadable file named like a study's slices, and lying among them, is one of them. Returns the rest."""

    def shelf(file: File) -> tuple[str, str]:
        suffix = posixpath.splitext(file.name)[1].lower()
        return posixpath.dirname(file.path), "" if suffix[1:].isdigit() else suffix

    shelves = defaultdict(list)
    for study in studies:
        for place in {shelf(file) for file in study.files}:
            shelves[place].append(study)
    rest = []
    for file, refusal in strays:
        for study in shelves[shelf(file)]:
            study.skip(file, refusal)
        # Patient CDs carry empty lock and marker files.
        if not shelves[shelf(file)] and not (studies and file.inner and refusal.reason is Reason.EMPTY):
            rest.append((file, refusal))
    return rest


def _study(gathered: _Gathered, pictures: int, alone: bool) -> Study:
    order = {cause.value: rank for rank, cause in enumerate(CAUSES)}
    skipped = sorted(gathered.skipped.values(), key=lambda item: order.get(item.reason, len(order)))
    notes = (f"Pictures that came with the DICOM files were not read ({pictures}).",) if pictures else ()
    source, damaged = _source(gathered.files, alone), sum(item.series is None for item in skipped)
    series = tuple(replace(own, unread=damaged) for own in rank_series(gathered.frames))
    return Study(source, series, gathered.patient, tuple(skipped), notes, gathered.accession, gathered.age)


def _source(files: list[File], alone: bool) -> str:
    """The shortest name that tells these files from the upload's others."""
    first = files[0]
    if len({file.origin for file in files}) > 1:
        return f"{first.path} and {len(files) - 1} more"
    if alone:
        return first.origin
    return "/".join(posixpath.commonprefix([file.path.split("/") for file in files]))
