"""Aerated lung, ground glass and consolidation as a DICOM Segmentation, in the source images' own rows and columns."""

from copy import deepcopy
from typing import NamedTuple

import cv2
import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from groundglass.pacs.sources import Sources
from groundglass.reading.extent import thicknesses
from groundglass.reading.masks import AERATED, CONSOLIDATION, GROUND_GLASS


class Segment(NamedTuple):
    label: str
    category: Code
    kind: Code
    colour: tuple[int, int, int]


SERIES_NUMBER = 9002
ABNORMAL = codes.SCT.MorphologicallyAbnormalStructure
SEGMENTS = {
    AERATED: Segment("Aerated lung", codes.SCT.AnatomicalStructure, codes.SCT.Lung, (61, 181, 255)),
    GROUND_GLASS: Segment("Ground glass", ABNORMAL, codes.DCM.GroundGlassOpacity, (255, 212, 0)),
    CONSOLIDATION: Segment("Consolidation", ABNORMAL, Code("95436008", "SCT", "Lung consolidation"), (255, 102, 0)),
}
ROUNDING = 2e-3
"""Direction cosines this close are one orientation: over a slice they part by under a millimetre."""


def has_geometry(sources: Sources) -> bool:
    """Whether the images are one stack in the patient, as a Segmentation's sources must be."""
    images = list(sources.headers.values())
    stacks = {(image.SeriesInstanceUID, str(image.get("FrameOfReferenceUID") or ""), image.Rows) for image in images}
    if len(stacks) > 1 or not images[0].get("FrameOfReferenceUID"):
        return False
    if len(images) > 1 and any("PerFrameFunctionalGroupsSequence" in image for image in images):
        return False
    if not all(
        frame.plane and item.slice.pixel_area and item.slice.position is not None for item, frame in sources.slices
    ):
        return False
    orientations = [plane.ImageOrientationPatient for image in images for plane in _planes(image)]
    return bool(np.ptp(np.array(orientations, float), axis=0).max() <= ROUNDING)


def _planes(image: Dataset) -> list[Dataset]:
    """Whatever holds its orientation: the image itself, its shared group, or each frame's."""
    groups = (*image.get("SharedFunctionalGroupsSequence", ()), *image.get("PerFrameFunctionalGroupsSequence", ()))
    return [group.PlaneOrientationSequence[0] for group in groups if group.get("PlaneOrientationSequence")] or [image]


def _share_orientation(images: list[Dataset]) -> None:
    """highdicom wants one, to the last digit."""
    first = _planes(images[0])[0]
    for image in images:
        if first is images[0]:
            image.ImageOrientationPatient = first.ImageOrientationPatient
        else:
            image.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence = [deepcopy(first)]


def segmentation(sources: Sources) -> hd.seg.Segmentation:
    scored = [(item.masks, frame) for item, frame in sources.slices if item.masks]
    images = [sources.headers[instance] for instance in dict.fromkeys(frame.instance for _, frame in scored)]
    step = round(float(np.median(thicknesses([item.slice for item, _ in sources.slices]))), 3)
    for image in images:
        # A CT image may leave it empty, but a Segmentation may not.
        image.SliceThickness = image.get("SliceThickness") or step
    _share_orientation(images)
    frames = int(images[0].get("NumberOfFrames") or 1)
    # As one number a pixel. For segments that overlap, highdicom takes ten times the memory.
    labels = np.zeros((max(frames, len(images)), images[0].Rows, images[0].Columns), np.uint8)
    for place, (masks, frame) in enumerate(scored):
        drawn = masks.labels()
        stored = np.ascontiguousarray(frame.plane.stored(drawn) if frame.plane else drawn)
        # Pixels that are not square were read as square ones.
        own = cv2.resize(stored, labels.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT)
        labels[frame.index if frames > 1 else place] = own
    name, version = sources.algorithm
    algorithm = hd.AlgorithmIdentificationSequence(name, codes.DCM.ArtificialIntelligence, version)
    how = "SEMIAUTOMATIC" if sources.reading.edited else "AUTOMATIC"
    descriptions = [
        hd.seg.SegmentDescription(
            number, label, category, kind, how, algorithm, display_color=hd.color.CIELabColor.from_rgb(*colour)
        )
        for number, (label, category, kind, colour) in SEGMENTS.items()
    ]
    return hd.seg.Segmentation(
        images,
        labels,
        "BINARY",
        descriptions,
        content_label="LUNGS",
        content_description=sources.mark,
        **sources.new_series(SERIES_NUMBER, "outlines"),
    )
