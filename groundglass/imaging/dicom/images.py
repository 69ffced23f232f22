"""What one DICOM file brings to the sorting: whose it is, how it was acquired, and its frames."""

import re
from dataclasses import dataclass

from pydicom import Dataset

from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.dicom.frames import Frame, frames_of
from groundglass.imaging.dicom.header import read_header
from groundglass.imaging.dicom.values import number, numbers, text, written
from groundglass.imaging.files import File
from groundglass.imaging.geometry import Vector
from groundglass.imaging.patients import accession_of, age_of, patient_of, time_of
from groundglass.imaging.studies import Patient
from groundglass.imaging.unpacking import Unpacker

PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|VRT)(?![A-Z])")
CHEST = re.compile(r"CHEST|THORA|TORAX|LUNG|PULM|POUMON|HRCT")
ELSEWHERE = re.compile(r"ABD|PELV|HEAD|BRAIN|NECK|SPINE|CARDI|HEART|CORONARY")
PERSON = ("PatientBirthDate", "PatientSex", "PatientAge", "StudyDate")
PROTOCOL = ("Manufacturer", "ManufacturerModelName", "StationName", "ConvolutionKernel", "KVP", "SliceThickness")
OCCASION = ("FrameOfReferenceUID", "StudyTime", "SeriesTime")


@dataclass(frozen=True)
class Label:
    """What a header says about its series."""

    uid: str
    number: int | None
    description: str
    projection: bool
    region: int
    """1 if the header says chest, -1 if it says somewhere else."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Label":
        description, series_number = text(dataset, "SeriesDescription"), number(dataset, "SeriesNumber")
        texts = (description.upper(), written(dataset, "BodyPartExamined").upper())
        regions = [1 if CHEST.search(words) else -1 if ELSEWHERE.search(words) else 0 for words in texts]
        return cls(
            written(dataset, "SeriesInstanceUID"),
            None if series_number is None else int(series_number),
            description,
            projection=bool(PROJECTION.search(texts[0])),
            region=regions[0] or regions[1],
        )


@dataclass(frozen=True, eq=False)
class Image:
    file: File
    frames: list[Frame]
    refusal: Refusal | None
    """Why it has no frames."""
    patient: Patient
    accession: str
    age: int | None
    study_uid: str
    study_time: str
    label: Label
    instance_uid: str
    instance_number: float | None
    acquisition_number: float | None
    person: tuple[str, ...]
    """What tells patients apart where they have no name or id."""
    protocol: tuple[str, ...]
    occasion: tuple[str, ...]
    """Differs between scans; and sometimes, after an anonymiser, between slices."""
    corner: Vector | None
    orientation: Vector | None
    spacing: Vector | None

    @property
    def damaged(self) -> bool:
        return self.refusal is not None and self.refusal.reason is Reason.DAMAGED

    @property
    def unread(self) -> bool:
        """Whether it has no frames, and yet may be one of its series' slices."""
        return self.refusal is not None and self.refusal.reason not in (Reason.NOT_AXIAL, Reason.NOT_CT)


def read_image(file: File, unpacker: Unpacker) -> Image:
    """Raises a refusal past a limit, and for a file too damaged to say which study it is of."""
    with refusing_damage():
        header = read_header(file, unpacker)
        dataset = header.dataset
        if header.pixel_span is None and "SeriesInstanceUID" not in dataset:
            raise Refusal(Reason.DAMAGED)
        frames, refusal = [], None
        try:
            with refusing_damage():
                frames = frames_of(header, unpacker)
        except Refusal as error:
            if error.reason is Reason.LIMIT:
                raise
            refusal = error.bare()
        single = (number(dataset, "NumberOfFrames") or 1) == 1
        return Image(
            file,
            frames,
            refusal,
            person=tuple(written(dataset, keyword) for keyword in PERSON),
            patient=patient_of(dataset),
            accession=accession_of(dataset),
            age=age_of(dataset),
            study_uid=written(dataset, "StudyInstanceUID"),
            study_time=time_of(dataset),
            label=Label.of(dataset),
            instance_uid=written(dataset, "SOPInstanceUID"),
            instance_number=number(dataset, "InstanceNumber"),
            acquisition_number=number(dataset, "AcquisitionNumber"),
            protocol=tuple(written(dataset, keyword) for keyword in PROTOCOL),
            occasion=tuple(written(dataset, keyword) for keyword in OCCASION),
            corner=frames[0].corner if frames else numbers(dataset, "ImagePositionPatient", 3) if single else None,
            orientation=frames[0].view.orientation if frames else numbers(dataset, "ImageOrientationPatient", 6),
            spacing=frames[0].view.spacing if frames else numbers(dataset, "PixelSpacing", 2),
        )
