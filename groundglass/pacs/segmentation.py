"""Aerated lung, ground glass and consolidation as a DICOM Segmentation, in the source images' own rows and columns."""

import gzip
import io
from copy import deepcopy
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from groundglass.arrays import Array
from groundglass.imaging.geometry import View
from groundglass.pacs.sources import Sources
from groundglass.reading.extent import thicknesses
from groundglass.reading.masks import AERATED, CONSOLIDATION, GROUND_GLASS, Masks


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
    """Its pixel data is a stream, which is held compressed.

    Given the label maps, highdicom would hold them all, several times over. It is given one row for each, which says
    what segments the map has; the frames that it lists are then drawn one by one.
    """
    scored = {(frame.instance, frame.index): (item.masks, frame) for item, frame in sources.slices if item.masks}
    images = [sources.headers[instance] for instance in dict.fromkeys(instance for instance, _ in scored)]
    shape, frames = (images[0].Rows, images[0].Columns), int(images[0].get("NumberOfFrames") or 1)
    # The slices of a slab come together, and share their masks.
    drawn = lru_cache(maxsize=1)(partial(_labels, shape))
    presence = np.zeros((max(frames, len(images)), 1, len(SEGMENTS)), np.uint8)
    for place, (masks, frame) in enumerate(scored.values()):
        labels = drawn(masks, frame.plane)
        presence[frame.index if frames > 1 else place] = [number * np.any(labels == number) for number in SEGMENTS]
    outlines = _described(sources, images, presence)

    def pixels(group: Dataset) -> Array:
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        masks, frame = scored[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1) - 1]
        return np.asarray(drawn(masks, frame.plane) == group.SegmentIdentificationSequence[0].ReferencedSegmentNumber)

    groups = outlines.PerFrameFunctionalGroupsSequence
    with gzip.open(packed := io.BytesIO(), "wb", compresslevel=1) as file:
        # Frames follow each other bit by bit, and eight of any size end on a byte.
        for start in range(0, len(groups), 8):
            file.write(np.packbits([pixels(group) for group in groups[start : start + 8]], bitorder="little").data)
        file.write(bytes(file.tell() % 2))
    outlines.Rows, outlines.Columns = shape
    outlines["PixelData"].value = gzip.GzipFile(fileobj=io.BytesIO(packed.getvalue()))
    return outlines


def _labels(shape: tuple[int, int], masks: Masks, plane: View | None) -> Array:
    """A slice's label map, in its image's own rows and columns."""
    stored = np.ascontiguousarray(plane.stored(masks.labels()) if plane else masks.labels())
    # Pixels that are not square were read as square ones.
    return cv2.resize(stored, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _described(sources: Sources, images: list[Dataset], labels: Array) -> hd.seg.Segmentation:
    """A Segmentation of the images, as if they had the size of these labels."""
    step = round(float(np.median(thicknesses([item.slice for item, _ in sources.slices]))), 3)
    for image in images:
        image.Rows, image.Columns = labels.shape[1:]
        # A CT image may leave it empty, but a Segmentation may not.
        image.SliceThickness = image.get("SliceThickness") or step
    _share_orientation(images)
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
