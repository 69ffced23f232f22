"""A reading as a Comprehensive 3D SR, on template TID 1500."""

from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom import uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from groundglass.models.manifest import INDETERMINATE
from groundglass.pacs.segmentation import LUNGS, OPACITIES
from groundglass.pacs.sources import MARK, NAME, Sources, plain
from groundglass.reading.results import Reading

SERIES_NUMBER = 9001
OURS = "99GROUNDGLASS"
DEVICE = uid.generate_uid(entropy_srcs=[NAME])
COVID_19 = Code("840539006", "SCT", "COVID-19")
RADIOLOGIC_FINDING = Code("118247008", "SCT", "Radiologic finding")
CT_CHEST = Code("24627-2", "LN", "CT Chest")
MILLILITRE = Code("ml", "UCUM", "milliliter")
INVOLVEMENT = Code("INVOLVEMENT", OURS, "Share of lung that is opaque")
PREVALENCE = Code("PREVALENCE", OURS, "Prevalence that the probability assumes")
UNREAD = Code("UNREAD", OURS, "Images that were damaged or missing")
SIDES = {"both": codes.SCT.Bilateral, "right": codes.SCT.Right, "left": codes.SCT.Left}


def report(sources: Sources, outlines: hd.seg.Segmentation | None) -> sr.Comprehensive3DSR:
    device = sr.DeviceObserverIdentifyingAttributes(uid=DEVICE, name=NAME, model_name=sources.algorithm[0])
    observer = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    groups = [_verdict(sources), *_involvement(sources), *_volumes(sources, outlines)]
    content = sr.MeasurementReport(observer, CT_CHEST, groups)
    content[0].ContentSequence.append(_in_words(sources))
    evidence = [*sources.headers.values(), *([outlines] if outlines else [])]
    return sr.Comprehensive3DSR(evidence, content[0], is_complete=True, **sources.new_series(SERIES_NUMBER, "report"))


def _group(sources: Sources, label: str, finding: Code) -> dict[str, Any]:
    point = sources.reading.operating_point
    parameters = [plain(f"operating point {point.name}, threshold {point.threshold}")]
    return {
        "tracking_identifier": _tracked(label),
        "finding_type": finding,
        "algorithm_id": sr.AlgorithmIdentification(*sources.algorithm, parameters),
    }


def _tracked(label: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(uid.generate_uid(prefix=None), plain(label))


def _percent(name: Code, percent: float, **more: Any) -> sr.Measurement:
    return sr.Measurement(name, round(percent, 2), codes.UCUM.Percent, **more)


def _verdict(sources: Sources) -> sr.MeasurementsAndQualitativeEvaluations:
    """Its source images are the key slices, the one that counted most first."""
    reading = sources.reading
    keys = []
    for _, frame in (sources.slices[key.index] for key in reading.key_slices):
        image = sources.headers[frame.instance]
        numbers = [frame.index + 1] if "PerFrameFunctionalGroupsSequence" in image else None
        keys.append(sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID, numbers))
    probabilities = [
        _percent(codes.DCM.Probability, 100 * share, tracking_identifier=_tracked(name))
        for name, share in reading.probabilities.items()
    ]
    unread = [sr.Measurement(UNREAD, reading.unread_images, codes.UCUM.NoUnits)] if reading.unread_images else []
    pattern = Code("PATTERN", OURS, plain(f"CT pattern of {reading.positive}")[:64])
    # A system that reads only the finding must not take a negative for the disease.
    finding = COVID_19 if reading.verdict == reading.positive == "covid" else RADIOLOGIC_FINDING
    return sr.MeasurementsAndQualitativeEvaluations(
        measurements=[*probabilities, _percent(PREVALENCE, 100 * reading.prevalence), *unread],
        qualitative_evaluations=[sr.QualitativeEvaluation(pattern, _pattern(reading))],
        source_images=keys,
        **_group(sources, "Verdict", finding),
    )


def _pattern(reading: Reading) -> Code:
    """A system that reads only the code would take Absent to hold for the whole chest."""
    if reading.verdict == reading.positive:
        return codes.SCT.Present
    return (
        codes.SCT.Absent
        if reading.verdict != INDETERMINATE and reading.coverage == "whole"
        else codes.SCT.Indeterminate
    )


def _involvement(sources: Sources) -> list[sr.MeasurementsAndQualitativeEvaluations]:
    groups = []
    for side, part in sources.reading.involvement.items():
        measurements = [_percent(INVOLVEMENT, part.percent)]
        if part.opacity_ml is not None:
            measurements.append(sr.Measurement(codes.SCT.Volume, part.opacity_ml, MILLILITRE))
        groups.append(
            sr.MeasurementsAndQualitativeEvaluations(
                finding_sites=[sr.FindingSite(codes.SCT.Lung, SIDES[side])],
                measurements=measurements,
                **_group(sources, f"Involvement, {side}", codes.DCM.AbnormalOpacity),
            )
        )
    return groups


def _volumes(sources: Sources, outlines: hd.seg.Segmentation | None) -> list[Any]:
    """A group for each segment that has anything in it, which is how a viewer ties the report to the outlines."""
    if outlines is None:
        return []
    both = sources.reading.involvement["both"]
    clear = None if both.lung_ml is None else both.lung_ml - (both.opacity_ml or 0)
    segments = {LUNGS: (codes.SCT.Lung, clear), OPACITIES: (codes.DCM.AbnormalOpacity, both.opacity_ml)}
    frames = outlines.PerFrameFunctionalGroupsSequence
    drawn = {frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames}
    series = sr.SourceSeriesForSegmentation(sources.first.SeriesInstanceUID)
    return [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_segment=sr.ReferencedSegment(
                outlines.SOPClassUID, outlines.SOPInstanceUID, number, source_series=series
            ),
            measurements=None if volume is None else [sr.Measurement(codes.SCT.Volume, volume, MILLILITRE)],
            **_group(sources, outlines.get_segment_description(number).segment_label, finding),
        )
        for number, (finding, volume) in segments.items()
        if number in drawn
    ]


def _in_words(sources: Sources) -> sr.ContainerContentItem:
    reading = sources.reading
    container = sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    comments = (
        f"{MARK}.",
        reading.operating_point.doubt,
        None if reading.coverage == "whole" else "Only part of the chest was read.",
        reading.meaning,
        *reading.notes,
        sources.gaps,
        reading.small_print,
    )
    texts = [(codes.DCM.Impression, reading.summary), *((codes.DCM.Comment, text) for text in comments if text)]
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(name, plain(text), "CONTAINS") for name, text in texts]
    )
    return container
