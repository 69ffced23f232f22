"""A source image's header, mended where it breaks the standard in ways that highdicom would refuse or copy."""

import re
from typing import BinaryIO, cast

import pydicom
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM

from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File

MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
"""The standard wants these even when empty, but anonymisers remove them."""
MOMENTS: dict[str, type[DA] | type[TM]] = {
    "PatientBirthDate": DA,
    "StudyDate": DA,
    "PatientBirthTime": TM,
    "StudyTime": TM,
}
DECIMALS = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "SpacingBetweenSlices")
PLACE = (
    *("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "Modality"),
    *("Rows", "Columns", "NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    *DECIMALS,
)
"""What a result needs of an image that it only refers to."""
PLACE_TAGS = [Tag(keyword) for keyword in PLACE]


def mended_header(file: File, whole: bool) -> Dataset:
    """Read all of the header, or only its PLACE.

    Raises a refusal for one that is damaged beyond what the reading needed of it.
    """
    with refusing_damage(), file.open() as stream:
        stream.seek(4 if stream.read(4) == b"DICM" else 0)
        tags = None if whole else PLACE_TAGS
        header = pydicom.dcmread(cast(BinaryIO, stream), stop_before_pixels=True, force=True, specific_tags=tags)
        for keyword in MAY_BE_EMPTY if whole else ():
            header.setdefault(keyword, None)
        for keyword, kind in MOMENTS.items():
            if header.get(keyword):
                header[keyword].value = _moment(str(header.get(keyword)), kind)
        if header.get("PatientSex") not in ("M", "F", "O", None):
            header.PatientSex = None
        for raw in (header.get_item(keyword) for keyword in DECIMALS if keyword in header):
            if isinstance(raw, pydicom.dataelem.RawDataElement) and raw.value:
                header[raw.tag] = raw._replace(value=raw.value.replace(b",", b"."))
    return header


def _moment(text: str, kind: type[DA] | type[TM]) -> str | None:
    """Without the separators that were once allowed. A placeholder such as 00000000 says no more than nothing."""
    compact = re.sub(r"[-./]" if kind is DA else ":", "", text.strip())
    try:
        kind(compact)
    except ValueError:
        return None
    return compact
