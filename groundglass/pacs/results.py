"""A reading's three DICOM files."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from pydicom import Dataset

from groundglass.deflated import Deflated
from groundglass.errors import Refusal
from groundglass.logs import log_failure
from groundglass.pacs.report import report
from groundglass.pacs.segmentation import has_geometry, segmentation
from groundglass.pacs.sources import Sources
from groundglass.pacs.summary import key_pictures, summary
from groundglass.reading.results import Reading
from groundglass.reading.study import Examined
from groundglass.records.points import at_each_point

log = logging.getLogger(__name__)
Files = dict[str, Deflated]
"""By relative path."""
NOT_DICOM = "No DICOM results were made: volume files and pictures belong to no DICOM study."
NO_IDENTITY = "No DICOM results were made: the study's headers are damaged, or lack valid UIDs."
NO_GEOMETRY = "No Segmentation was made: the images are not one series with one frame of reference and known positions."
OUR_FAULT = "No {} made, because Groundglass failed. Tell the operator, whose log says where."
MISTAKES = (AttributeError, LookupError, TypeError, ValueError)
"""What is known to be wrong with headers is checked for, so these are ours. They need not cost the reading."""


def with_results(examined: Examined) -> tuple[Examined, Files]:
    """Where a file cannot be made, the reading gains a note that says why."""
    examined, by_point = with_results_by_point(examined, every_point=False)
    return examined, {name: content for files in by_point.values() for name, content in files.items()}


def with_results_by_point(examined: Examined, every_point: bool) -> tuple[Examined, dict[str | None, Files]]:
    """The files by operating point, and under None the one that states no verdict.

    The images are not kept, so for a clinician to choose a point later, the files for each are made now.
    """
    if (reading := examined.result).status == "refused":
        return examined, {}
    readings = at_each_point(reading).values() if every_point else [reading]
    try:
        files, note = _made(reading, examined, readings)
    except MISTAKES as error:
        log_failure(log, error, "the DICOM results")
        files, note = {}, OUR_FAULT.format("DICOM results were")
    return replace(examined, result=replace(reading, notes=[*reading.notes, note])) if note else examined, files


def _made(
    reading: Reading, examined: Examined, readings: Iterable[Reading]
) -> tuple[dict[str | None, Files], str | None]:
    if not (slices := [(item, item.slice.frame) for item in examined.slices if item.slice.frame]):
        return {}, NOT_DICOM
    try:
        sources = Sources.of(reading, slices)
    except Refusal:
        return {}, NO_IDENTITY
    if not sources.identified:
        return {}, NO_IDENTITY
    outlines, note = None, None
    try:
        outlines, note = (segmentation(sources), None) if has_geometry(sources) else (None, NO_GEOMETRY)
    except MISTAKES as error:
        log_failure(log, error, "a Segmentation")
        note = OUR_FAULT.format("Segmentation was")
    files: dict[str | None, Files] = {None: _saved(sources, segmentation=outlines)} if outlines else {}
    pictures = key_pictures(sources)
    for stated in (replace(sources, reading=one) for one in readings):
        made = _saved(stated, report=report(stated, outlines), summary=summary(stated, pictures))
        files[stated.reading.operating_point.name] = made
    return files, note


def _saved(sources: Sources, **results: Dataset) -> Files:
    folder, files = re.sub(r"[^0-9.]", "_", sources.first.StudyInstanceUID).strip(".")[:64] or "study", {}
    for kind, dataset in results.items():
        _forget_source_bytes(dataset)
        saved = Deflated.of(partial(dataset.save_as, enforce_file_format=True))
        files[f"{folder}/{sources.fingerprint[:12]}-{kind}.dcm"] = saved
    return files


def _forget_source_bytes(dataset: Dataset) -> None:
    """Names, and sequences not yet parsed, would be written in the character set that they were copied from."""
    for element in dataset.iterall():
        if element.VR == "PN" and element.VM:
            element.value = [str(name) for name in element.value] if element.VM > 1 else str(element.value)
