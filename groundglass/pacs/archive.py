"""Find a study on the DICOMweb server, and fetch it."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from itertools import product

import requests
from dicomweb_client import DICOMwebClient
from pydantic import HttpUrl
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from groundglass.errors import ChoiceError, Missing, Reason, Refusal
from groundglass.imaging.files import File, Spool
from groundglass.imaging.patients import accession_of, patient_of, time_of
from groundglass.imaging.studies import Patient
from groundglass.pacs.dicomweb import connected
from groundglass.pacs.instances import Instance
from groundglass.settings import Settings

MOST_FOUND = 500
FIELDS = ["StudyDescription", "NumberOfStudyRelatedInstances"]
TEXTS = ("PatientName", "PatientID", "AccessionNumber", "StudyDescription")
COUNT = "NumberOfSeriesRelatedInstances"
AS_STORED = (("application/dicom", "*"),)


@dataclass(frozen=True)
class Found:
    uid: str
    patient: Patient
    accession: str
    description: str
    time: str
    images: int | None

    @classmethod
    def of(cls, study: Dataset) -> "Found":
        description, images = str(study.get("StudyDescription") or ""), study.get("NumberOfStudyRelatedInstances")
        return cls(study.StudyInstanceUID, patient_of(study), accession_of(study), description, time_of(study), images)


class Archive:
    def __init__(self, settings: Settings) -> None:
        if settings.dicomweb_url is None:
            raise Missing("No DICOMweb server is configured.")
        self._url = settings.dicomweb_url

    def find(self, number: str) -> list[Found]:
        """CT studies with exactly that patient id or accession number, newest first."""
        if not (number := number.strip()) or re.search(r"[*?\\\0]", number):
            raise ChoiceError("Type a whole patient id or accession number, with no * or ? in it.")
        found = {}
        # Orthanc does not decode a query, so what would be encoded is also asked for as a wildcard.
        loose = re.sub(r"[^\w.~-]+", "*", number, flags=re.ASCII)
        with connected(self._url) as client:
            for keyword, value in product(("PatientID", "AccessionNumber"), {number, loose}):
                filters = {keyword: value, "ModalitiesInStudy": "CT"}
                answers = client.search_for_studies(search_filters=filters, fields=FIELDS, limit=MOST_FOUND)
                for study in map(Dataset.from_json, answers):
                    # The match may be loose, and another patient must not be offered.
                    if _ascii(_value(study, keyword)) == _ascii(number.casefold()):
                        study.update(_as_stored(client, study.StudyInstanceUID))
                        if _value(study, keyword) == number.casefold():
                            found[study.StudyInstanceUID] = Found.of(study)
        return sorted(found.values(), key=lambda study: (study.patient.study_date, study.time), reverse=True)

    def retrieval(self, study: str) -> "Retrieval":
        if not re.fullmatch(r"[0-9][0-9.]{0,127}", study):
            raise ChoiceError("That is not a Study Instance UID.")
        return Retrieval(self._url, study)


def _value(study: Dataset, keyword: str) -> str:
    return str(study.get(keyword) or "").strip().casefold()


def _ascii(text: str) -> str:
    return re.sub(r"[^!->@-~]", "", text)


def _as_stored(client: DICOMwebClient, study: str) -> Dataset:
    """Its texts from one image's header: a server's search drops the letters that its own character set lacks."""
    try:
        for image in map(Dataset.from_json, client.search_for_instances(study, limit=1)):
            header = client.retrieve_instance_metadata(study, image.SeriesInstanceUID, image.SOPInstanceUID)
            texts = {tag: text for tag, text in header.items() if keyword_for_tag(tag) in TEXTS and text.get("Value")}
            return Dataset.from_json(texts)
    except requests.HTTPError:
        pass  # Not every server has these.
    return Dataset()


class Retrieval:
    """One study's CT series on their way, and afterwards what came of them."""

    def __init__(self, url: HttpUrl, study: str) -> None:
        self._url, self._study = url, study
        self.instances: list[Instance] = []
        self.undelivered = 0
        """How many images the PACS has and did not hand over."""

    def files(self, source: str, spool: Spool) -> Iterator[File]:
        """Each is put in the spool as it is asked for: past a limit, the reader stops asking."""
        for name, content in self._fetched():
            yield spool.file(source, name, spool.size, spool.write(content))

    def _fetched(self) -> Iterator[tuple[str, bytes]]:
        statuses: list[int] = []
        with connected(self._url, statuses) as client:
            listed = map(Dataset.from_json, client.search_for_series(self._study, fields=[COUNT]))
            if not (series := [one for one in listed if one.get("Modality") == "CT"]):
                raise Refusal(Reason.NOT_CT, "The PACS has no CT series in this study.")
            for number, one in enumerate(series, start=1):
                uid, arrived = one.SeriesInstanceUID, set()
                expected = int(one.get(COUNT) or len(client.search_for_instances(self._study, uid)))
                for place, image in enumerate(client.iter_series(self._study, uid, AS_STORED), start=1):
                    image.save_as(stream := io.BytesIO())
                    self.instances.append(instance := Instance.of(image))
                    arrived.add(instance.uid)
                    yield f"series {number}/image {place}", stream.getvalue()
                self.undelivered += max(expected - len(arrived), int(statuses[-1] == HTTPStatus.PARTIAL_CONTENT))
