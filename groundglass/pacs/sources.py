"""The images that a reading was made from, and what all its DICOM results have in common."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, cast

import highdicom as hd
import pydicom
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from groundglass import __version__
from groundglass.errors import Reason
from groundglass.imaging.dicom.frames import Frame
from groundglass.reading.results import Reading
from groundglass.reading.study import SliceResult

NAME = "Groundglass"
MARK = "AI, unverified, for research use"
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
"""The standard wants these even when empty, but anonymisers remove them."""


@dataclass(frozen=True)
class Sources:
    reading: Reading
    slices: list[tuple[SliceResult, Frame]]
    """In the reading's order."""

    @cached_property
    def headers(self) -> dict[str, Dataset]:
        """By SOP Instance UID."""
        files = {frame.instance: frame.pixels.file for _, frame in self.slices}
        headers: dict[str, Dataset] = {}
        for instance, file in files.items():
            with file.open() as stream:
                stream.seek(4 if stream.read(4) == b"DICM" else 0)
                headers[instance] = pydicom.dcmread(cast(BinaryIO, stream), stop_before_pixels=True, force=True)
            for keyword in MAY_BE_EMPTY:
                headers[instance].setdefault(keyword, None)
        return headers

    @property
    def first(self) -> Dataset:
        return next(iter(self.headers.values()))

    @property
    def fingerprint(self) -> str:
        """The same for the same images read in the same way, whoever sends them and however often."""
        reading, images = (
            self.reading,
            [(frame.instance, frame.index, item.slice.position) for item, frame in self.slices],
        )
        point = (reading.operating_point.name, reading.operating_point.threshold)
        facts = (reading.patient, reading.series.uid, images, reading.model_hash, reading.finder_version, point)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    @property
    def algorithm(self) -> tuple[str, str]:
        """Its name and version."""
        return plain(f"{NAME} {self.reading.model}")[:64], plain(self.reading.model_version)[:64]

    @property
    def gaps(self) -> str | None:
        """Other series are no loss, but a reader in the PACS must know of slices that could not be read."""
        lost = sum(item.reason == Reason.DAMAGED for item in self.reading.skipped)
        return f"Damaged files that were not read: {lost}." if lost else None

    def new_series(self, number: int, kind: str) -> dict[str, Any]:
        """highdicom's arguments for one result."""
        maker = hd.ContributingEquipment(
            manufacturer=NAME,
            purpose_of_reference=codes.DCM.ProcessingEquipment,
            manufacturer_model_name=self.algorithm[0],
            software_versions=self.algorithm[1],
            contribution_description=MARK,
        )
        return {
            "series_instance_uid": uid.generate_uid(prefix=None),
            "sop_instance_uid": uid.generate_uid(prefix=None),
            "series_number": number,
            "instance_number": 1,
            "series_description": f"{NAME} {kind} ({MARK})",
            "manufacturer": NAME,
            "manufacturer_model_name": NAME,
            "software_versions": __version__,
            "device_serial_number": self.algorithm[1],
            "contributing_equipment": [maker],
            "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
        }


def plain(text: str) -> str:
    """The results keep the source's character set, which may be ASCII alone."""
    return text.replace("“", '"').replace("”", '"').replace("\\", "/").encode("ascii", "replace").decode()
