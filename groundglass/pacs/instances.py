"""The images that a PACS handed over, and whose their headers say they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydicom import Dataset

from groundglass.imaging.patients import accession_of, age_of, patient_of
from groundglass.imaging.studies import Patient
from groundglass.reading.study import Examined
from groundglass.records.arrivals import Arrival, digest


@dataclass(frozen=True)
class Instance:
    uid: str
    study_uid: str
    patient: Patient
    accession: str
    age: int | None

    @classmethod
    def of(cls, header: Dataset) -> "Instance":
        uid, study_uid = (str(header.get(keyword) or "") for keyword in ("SOPInstanceUID", "StudyInstanceUID"))
        return cls(uid, study_uid, patient_of(header), accession_of(header), age_of(header))

    @property
    def identity(self) -> int:
        """Changes when the image is sent again with any of these corrected."""
        patient = self.patient
        return digest(self.study_uid, patient.id, patient.name, patient.study_date, self.accession, self.age)


def behind(examined: Examined, instances: Sequence[Instance]) -> Sequence[Instance]:
    """Those of its patient, since one Study Instance UID may hold several."""
    patient = examined.study.patient if examined.study else None
    return [instance for instance in instances if instance.patient == patient] or instances


def arrival_of(instances: Sequence[Instance]) -> Arrival:
    images = {digest(instance.uid): instance.identity for instance in instances if instance.uid}
    return Arrival(instances[0].study_uid if instances else "", images)
