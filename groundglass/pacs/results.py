"""A reading's three DICOM files."""

import io
import re
from dataclasses import replace

from pydicom import Dataset

from groundglass.pacs.report import report
from groundglass.pacs.segmentation import segmentation
from groundglass.pacs.sources import Sources
from groundglass.pacs.summary import summary
from groundglass.reading.study import Examined

NOT_DICOM = "No DICOM results were made: pictures belong to no DICOM study."
NO_IDENTITY = "No DICOM results were made: the study's headers lack valid UIDs, dates or names."
NO_GEOMETRY = "No Segmentation was made: the series lacks one frame of reference, or its slices' positions and sizes."
BAD_HEADERS = (AttributeError, KeyError, IndexError, TypeError, ValueError, RuntimeError)
"""What highdicom and pydicom raise for a source that breaks the standard."""


def sources_of(examined: Examined) -> Sources | None:
    slices = [(item, item.slice.frame) for item in examined.slices if item.slice.frame]
    return Sources(examined.result, slices) if examined.result.status == "read" and slices else None


def with_results(examined: Examined) -> tuple[Examined, dict[str, bytes]]:
    """The files by relative path. Where one cannot be made, the reading gains a note that says why."""
    if (sources := sources_of(examined)) is None:
        return _noted(examined, NOT_DICOM), {}
    try:
        outlines = segmentation(sources)
    except BAD_HEADERS:
        outlines = None
    try:
        made = {"segmentation": outlines, "report": report(sources, outlines), "summary": summary(sources)}
        folder = re.sub(r"[^0-9.]", "_", sources.first.StudyInstanceUID).strip(".")[:64] or "study"
        files = {f"{folder}/{sources.fingerprint[:12]}-{kind}.dcm": _saved(one) for kind, one in made.items() if one}
    except BAD_HEADERS:
        return _noted(examined, NO_IDENTITY), {}
    return examined if outlines else _noted(examined, NO_GEOMETRY), files


def _noted(examined: Examined, note: str) -> Examined:
    if examined.result.status == "refused":
        return examined
    return replace(examined, result=replace(examined.result, notes=[*examined.result.notes, note]))


def _saved(dataset: Dataset) -> bytes:
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()
