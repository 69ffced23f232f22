"""A reading as a Comprehensive 3D SR, on template TID 1500."""

from collections.abc import Iterator
from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom import uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from groundglass.models.manifest import INDETERMINATE
from groundglass.pacs.segmentation import SEGMENTS
from groundglass.pacs.sources import NAME, Sources, plain
from groundglass.reading import report as prose
from groundglass.reading.masks import AERATED, CONSOLIDATION, GROUND_GLASS
from groundglass.reading.results import Lungs, Reading, ZoneName

SERIES_NUMBER = 9001
MOST_LESIONS = 20
"""The largest have a group each. All count in the totals."""
OURS = "99GROUNDGLASS"
DEVICE = uid.generate_uid(entropy_srcs=[NAME])
COVID_19 = Code("840539006", "SCT", "COVID-19")
RADIOLOGIC_FINDING = Code("118247008", "SCT", "Radiologic finding")
CT_CHEST = Code("24627-2", "LN", "CT Chest")
MILLILITRE = Code("ml", "UCUM", "milliliter")
INVOLVEMENT = Code("INVOLVEMENT", OURS, "Share of lung that is opaque")
PREVALENCE = Code("PREVALENCE", OURS, "Prevalence that the probability assumes")
UNREAD = Code("UNREAD", OURS, "Images that were damaged or missing")
LESIONS = Code("LESIONS", OURS, "Number of lesions")
REJECTED = Code("REJECTED", OURS, "Number of lesions that a clinician rejected")
GROUND_GLASS_VOLUME = Code("GROUND_GLASS", OURS, "Volume of opacity below -200 HU")
CONSOLIDATION_VOLUME = Code("CONSOLIDATION", OURS, "Volume of opacity from -200 HU up")
CONSOLIDATED = Code("CONSOLIDATED", OURS, "Share of lesion from -200 HU up")
PERIPHERAL = Code("PERIPHERAL", OURS, "Share of lesion in the outer third of the lung")
ZONE_SCORE = Code("ZONE_SCORE", OURS, "Zone score, 0 to 4")
SEVERITY = Code("SEVERITY", OURS, "Severity score, 0 to 24")
GRADE = Code("GRADE", OURS, "Severity grade")
CATEGORY = Code("CATEGORY", OURS, "Category of appearance")
NO_UNITS = codes.UCUM.NoUnits
ZONES = {"upper": codes.SCT.UpperZoneOfLung, "middle": codes.SCT.MiddleZoneOfLung, "lower": codes.SCT.LowerZoneOfLung}
SIDES = {"both": codes.SCT.Bilateral, "right": codes.SCT.Right, "left": codes.SCT.Left}


def report(sources: Sources, outlines: hd.seg.Segmentation | None) -> sr.Comprehensive3DSR:
    device = sr.DeviceObserverIdentifyingAttributes(uid=DEVICE, name=NAME, model_name=sources.algorithm[0])
    observer = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    groups = [
        _verdict(sources),
        *_involvement(sources),
        *_zones(sources),
        *_lesions(sources),
        *_volumes(sources, outlines),
    ]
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


def _measured(*measures: tuple[Code, float | None, Code]) -> list[sr.Measurement]:
    """Each is a name, a value and a unit. Those with no value are left out."""
    return [sr.Measurement(name, value, unit) for name, value, unit in measures if value is not None]


def _verdict(sources: Sources) -> sr.MeasurementsAndQualitativeEvaluations:
    """Its source images are the key slices, the one that counted most first."""
    reading = sources.reading
    probabilities = [
        _percent(codes.DCM.Probability, 100 * share, tracking_identifier=_tracked(name))
        for name, share in reading.probabilities.items()
    ]
    counts = _measured(
        (UNREAD, reading.unread_images or None, NO_UNITS),
        (LESIONS, len(reading.lesions or ()), NO_UNITS),
        (REJECTED, len(reading.rejected_lesions or ()) or None, NO_UNITS),
        (SEVERITY, reading.severity.score if reading.severity else None, NO_UNITS),
    )
    named = ((CATEGORY, _category(reading)), (GRADE, reading.operating_point.grade))
    classes = [sr.QualitativeEvaluation(name, Code(value.upper(), OURS, value)) for name, value in named if value]
    pattern = Code("PATTERN", OURS, plain(f"CT pattern of {reading.positive}")[:64])
    # A system that reads only the finding must not take a negative for the disease.
    finding = COVID_19 if reading.verdict == reading.positive == "covid" else RADIOLOGIC_FINDING
    return sr.MeasurementsAndQualitativeEvaluations(
        measurements=[*probabilities, _percent(PREVALENCE, 100 * reading.prevalence), *counts],
        qualitative_evaluations=[sr.QualitativeEvaluation(pattern, _pattern(reading)), *classes],
        source_images=[_image(sources, key.index) for key in reading.key_slices],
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


def _category(reading: Reading) -> str | None:
    """Coded only where it says no more than the pattern does."""
    withheld = _pattern(reading) == codes.SCT.Indeterminate and reading.verdict != INDETERMINATE
    return None if withheld else reading.category


def _involvement(sources: Sources) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    for side, part in sources.reading.involvement.items():
        volumes = _measured(
            (codes.SCT.Volume, part.opacity_ml, MILLILITRE),
            (GROUND_GLASS_VOLUME, part.ground_glass_ml, MILLILITRE),
            (CONSOLIDATION_VOLUME, part.consolidation_ml, MILLILITRE),
        )
        yield _opacity(sources, f"Involvement, {side}", _site(side), [_percent(INVOLVEMENT, part.percent), *volumes])


def _zones(sources: Sources) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    for zone in sources.reading.zones or ():
        measurements = [_percent(INVOLVEMENT, zone.percent), sr.Measurement(ZONE_SCORE, zone.score, NO_UNITS)]
        yield _opacity(sources, f"Zone, {zone.side} {zone.zone}", _site(zone.side, zone.zone), measurements)


def _lesions(sources: Sources) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    for lesion in (sources.reading.lesions or [])[:MOST_LESIONS]:
        measurements = [
            _percent(INVOLVEMENT, lesion.percent),
            *_measured(
                (codes.SCT.Volume, lesion.ml, MILLILITRE),
                (codes.SCT.LongAxis, lesion.diameter_mm, codes.UCUM.Millimeter),
                (codes.DCM.MeanAttenuationCoefficient, lesion.mean_hu, codes.UCUM.HounsfieldUnit),
            ),
            _percent(CONSOLIDATED, 100 * (lesion.consolidation or 0)),
            _percent(PERIPHERAL, 100 * lesion.peripheral),
        ]
        site, images = _site(lesion.side, lesion.zone), [_image(sources, lesion.key_slice)]
        yield _opacity(sources, f"Lesion {lesion.number}", site, measurements, source_images=images)


def _opacity(
    sources: Sources, label: str, site: sr.FindingSite, measurements: list[sr.Measurement], **more: Any
) -> sr.MeasurementsAndQualitativeEvaluations:
    group = _group(sources, label, codes.DCM.AbnormalOpacity)
    return sr.MeasurementsAndQualitativeEvaluations(finding_sites=[site], measurements=measurements, **group, **more)


def _site(side: Lungs | None, zone: ZoneName | None = None) -> sr.FindingSite:
    return sr.FindingSite(ZONES[zone] if zone else codes.SCT.Lung, SIDES[side] if side else None)


def _image(sources: Sources, index: int) -> sr.SourceImageForMeasurementGroup:
    _, frame = sources.slices[index]
    image = sources.headers[frame.instance]
    numbers = [frame.index + 1] if "PerFrameFunctionalGroupsSequence" in image else None
    return sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID, numbers)


def _volumes(sources: Sources, outlines: hd.seg.Segmentation | None) -> list[Any]:
    """A group for each segment that has anything in it, which is how a viewer ties the report to the outlines."""
    if outlines is None:
        return []
    both = sources.reading.involvement["both"]
    aerated = None if both.lung_ml is None else both.lung_ml - (both.opacity_ml or 0)
    volumes = {AERATED: aerated, GROUND_GLASS: both.ground_glass_ml, CONSOLIDATION: both.consolidation_ml}
    frames = outlines.PerFrameFunctionalGroupsSequence
    drawn = {frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames}
    series = sr.SourceSeriesForSegmentation(sources.first.SeriesInstanceUID)
    return [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_segment=sr.ReferencedSegment(
                outlines.SOPClassUID, outlines.SOPInstanceUID, number, source_series=series
            ),
            measurements=_measured((codes.SCT.Volume, volumes[number], MILLILITRE)) or None,
            **_group(sources, segment.label, segment.kind),
        )
        for number, segment in SEGMENTS.items()
        if number in drawn
    ]


def _in_words(sources: Sources) -> sr.ContainerContentItem:
    reading, words = sources.reading, prose.report(sources.reading)
    container = sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    texts = [
        (codes.DCM.ProcedureDescription, words.technique),
        *((codes.DCM.Finding, line) for line in words.findings.splitlines()),
        (codes.DCM.Impression, reading.summary),
        (codes.DCM.Conclusion, " ".join(words.impression.splitlines())),
        *(
            (codes.DCM.Comment, text)
            for text in (f"{sources.mark}.", reading.meaning, sources.gaps, reading.small_print)
        ),
    ]
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(name, plain(text), "CONTAINS") for name, text in texts if text]
    )
    return container
