"""The images that a reading was made from, and what all its DICOM results have in common."""

import hashlib
from dataclasses import dataclass
from typing import Any

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from groundglass import __version__
from groundglass.imaging.dicom.frames import Frame
from groundglass.pacs.headers import mended_header
from groundglass.reading.results import Reading
from groundglass.reading.study import SliceResult

NAME = "Groundglass"
MARK = "AI, unverified, for research use"
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


@dataclass(frozen=True)
class Sources:
    reading: Reading
    slices: list[tuple[SliceResult, Frame]]
    """In the reading's order."""
    headers: dict[str, Dataset]
    """By SOP Instance UID."""

    @classmethod
    def of(cls, reading: Reading, slices: list[tuple[SliceResult, Frame]]) -> "Sources":
        files = {frame.instance: frame.pixels.file for _, frame in slices}
        # highdicom copies the patient and the study from the first image that it is given, with masks or without.
        firsts = {slices[0][1].instance, next((frame.instance for item, frame in slices if item.masks), None)}
        return cls(reading, slices, {key: mended_header(file, whole=key in firsts) for key, file in files.items()})

    @property
    def identified(self) -> bool:
        """Whether a result can refer to them."""
        return all(isinstance(h.get(key), str) and h.get(key) for h in self.headers.values() for key in UIDS)

    @property
    def first(self) -> Dataset:
        return next(iter(self.headers.values()))

    @property
    def fingerprint(self) -> str:
        """The same for the same images read in the same way, so that reading them again adds no files."""
        reading, images = (
            self.reading,
            [(frame.instance, frame.index, item.slice.position) for item, frame in self.slices],
        )
        point = (reading.operating_point.name, reading.operating_point.threshold)
        facts = (reading.patient, reading.series.uid, images, reading.model_hash, reading.finder_version, point)
        rejected = tuple(lesion.number for lesion in reading.rejected_lesions or ())
        return hashlib.sha256(repr(facts + rejected).encode()).hexdigest()[:32]

    @property
    def algorithm(self) -> tuple[str, str]:
        """Its name and version."""
        return plain(f"{NAME} {self.reading.model}")[:64], plain(self.reading.model_version)[:64]

    @property
    def mark(self) -> str:
        return f"{MARK}; edited" if self.reading.edited else MARK

    @property
    def gaps(self) -> str | None:
        """A reader in the PACS must know of these, even where they lay beyond the lungs."""
        unread = self.reading.unread_images
        return f"Images that were missing or unreadable: {unread}." if unread else None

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
            "series_description": f"{NAME} {kind} ({self.mark})",
            "manufacturer": NAME,
            "manufacturer_model_name": NAME,
            "software_versions": __version__,
            "device_serial_number": self.algorithm[1],
            "contributing_equipment": [maker],
            "specific_character_set": "ISO_IR 192",
            "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
        }


def plain(text: str) -> str:
    """ASCII with no backslash, which every viewer and the summary's font can show."""
    return text.replace("“", '"').replace("”", '"').replace("\\", "/").encode("ascii", "replace").decode()
