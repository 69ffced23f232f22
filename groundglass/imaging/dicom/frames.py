"""The axial CT images in a DICOM file: where each lies in the patient, and its Hounsfield units.

Follows PS3.3 C.7.6.2 (Image Plane), C.8.2.1 (CT Image) and C.7.6.16 with C.8.15.3 (Enhanced CT).
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, uid

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.dicom.header import Header
from groundglass.imaging.dicom.pixels import Pixels, pixels_of
from groundglass.imaging.dicom.values import items, number, numbers, short, written
from groundglass.imaging.geometry import Vector, View, is_axial
from groundglass.imaging.unpacking import Unpacker
from groundglass.imaging.window import BLACK, WIDTH

CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
HOUNSFIELD = re.compile(r"|US|UNSPECIFIED|H\.?U\.?|HOUN.*")
"""Rescale Types as scanners write them for Hounsfield units."""
OTHER_SCALES = re.compile(r"OD|Z.?EFF|EDW?|PCT|HU.MOD|(\d+ ?)?[MU]G.*|.*[/%].*")
"""Those that are not attenuation (C.11.1.1.2), and units of concentration in any spelling."""
MATERIAL_MAPS = {
    "MAT_SPECIFIC",
    "MAT_FRACTIONAL",
    "MAT_MODIFIED",
    "MAT_VALUE_BASED",
    "EFF_ATOMIC_NUM",
    "ELECTRON_DENSITY",
}
"""Multi-energy Image Types that do not show the lung's attenuation, even when given in HU (C.8.2.1.1.1)."""
PROJECTIONS = {"MAX_IP", "MIN_IP", "VOLUME_RENDER", "SURFACE_RENDER", "MIP", "MINIP", "MAXIMUM", "MINIMUM"}
"""The standard's terms (C.8.16.2.1.3), and those that scanners put in Image Type."""
TECHNIQUE = "VolumeBasedCalculationTechnique"
NOT_CT = {
    "CR": "a radiograph",
    "DX": "a radiograph",
    "MR": "an MR image",
    "US": "an ultrasound image",
    "PT": "a PET image",
    "SR": "a report",
    "DOC": "a document",
    "CT": "a dose page or a screen capture",
}


@dataclass(frozen=True)
class Frame:
    pixels: Pixels
    index: int
    view: View
    corner: Vector | None
    """The first pixel's place in the patient, in millimetres."""
    slope: float
    intercept: float
    vouched: bool
    """Whether the header says that the rescale gives Hounsfield units."""
    padding: tuple[int, int] | None
    order: tuple[float, float, int, str]
    """Acquisition, instance, frame and UID: settles which of two images of one place is kept."""

    @property
    def instance(self) -> str:
        """Its file's SOP Instance UID."""
        return self.order[3]

    @property
    def numbers(self) -> tuple[int | None, int | None]:
        """As a PACS shows them: its Instance Number, and in a file of several frames its own, from 1."""
        return int(self.order[1]) or None, self.index + 1 if self.pixels.frames > 1 else None

    @property
    def plane(self) -> View | None:
        """Its view, unless an anonymiser has removed the orientation."""
        return self.view if self.view.normal else None

    def hounsfield(self) -> Array:
        stored = self.pixels.stored(self.index)
        values = stored.astype(np.float32)
        if self.slope != 1:
            values *= np.float32(self.slope)
        values += np.float32(self.intercept)
        if self.padding:
            values[(stored >= self.padding[0]) & (stored <= self.padding[1])] = BLACK
        return self.view.standard(values)


def frames_of(header: Header, unpacker: Unpacker) -> list[Frame]:
    """Raises a refusal for a file with no axial CT image in it."""
    dataset = header.dataset
    _require_ct(header)
    _require_plain_slices(dataset)
    pixels = pixels_of(header, unpacker)
    shared = items(dataset, "SharedFunctionalGroupsSequence")[:1]
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    frames, refusal = [], Refusal(Reason.DAMAGED)
    for index in range(pixels.frames):
        try:
            frames.append(_frame(pixels, index, dataset, [per_frame[index], *shared] if per_frame else shared))
        except Refusal as error:
            refusal = error
    if not frames:
        raise refusal
    unpacker.allow_slice(max((frame.view.square for frame in frames), key=math.prod))
    return frames


def _require_ct(header: Header) -> None:
    dataset = header.dataset
    modality, sop_class = written(dataset, "Modality"), written(dataset, "SOPClassUID")
    if header.pixel_span is None and (not modality or sop_class in CT_CLASSES):
        raise Refusal(Reason.DAMAGED)
    ct = modality == "CT" or (not modality and sop_class in CT_CLASSES)
    if ct and sop_class not in CT_CLASSES:
        # Converters write real slices as secondary captures; a dose page has no axial plane and scale.
        orientation = numbers(dataset, "ImageOrientationPatient", 6)
        ct = orientation is not None and "RescaleIntercept" in dataset and is_axial(orientation)
        ct = ct and not any(word in written(dataset, "ImageType") for word in ("SCREEN", "DOSE"))
    colour = re.match("RGB|YBR|PALETTE", written(dataset, "PhotometricInterpretation"))
    if not ct or colour or (short(dataset, "SamplesPerPixel") or 1) != 1:
        what = f"This is {NOT_CT[modality]}, not a CT image. Send the axial series of a chest CT."
        raise Refusal(Reason.NOT_CT, what if modality in NOT_CT else "")


def _require_plain_slices(dataset: Dataset) -> None:
    terms = set(re.findall(r"\w+", f"{written(dataset, 'ImageType')} {written(dataset, TECHNIQUE)}"))
    if "LOCALIZER" in terms:
        raise Refusal(Reason.NOT_AXIAL, "This is a localizer. Send the axial series of the chest.")
    if terms & PROJECTIONS:
        raise Refusal(Reason.NOT_AXIAL, "This is a projection, such as a MIP. Send the plain axial series.")
    if terms & MATERIAL_MAPS:
        raise Refusal(Reason.NO_HOUNSFIELD)


def _frame(pixels: Pixels, index: int, dataset: Dataset, groups: Sequence[Dataset]) -> Frame:
    def holder(macro: str) -> Dataset:
        return next((group[macro][0] for group in groups if group and group.get(macro)), dataset)

    orientation = numbers(holder("PlaneOrientationSequence"), "ImageOrientationPatient", 6)
    view = View.of(pixels.shape, numbers(holder("PixelMeasuresSequence"), "PixelSpacing", 2), orientation)
    slope, intercept, vouched = _rescale(holder("PixelValueTransformationSequence"))
    acquisition, instance = (number(dataset, keyword) or 0 for keyword in ("AcquisitionNumber", "InstanceNumber"))
    return Frame(
        pixels,
        index,
        view,
        numbers(holder("PlanePositionSequence"), "ImagePositionPatient", 3),
        slope,
        intercept,
        vouched,
        padding=_padding(dataset, pixels, slope, intercept),
        order=(acquisition, instance, index, written(dataset, "SOPInstanceUID")),
    )


def _rescale(holder: Dataset) -> tuple[float, float, bool]:
    """The slope, the intercept, and whether they can be taken on trust."""
    slope, intercept = number(holder, "RescaleSlope"), number(holder, "RescaleIntercept")
    scale = written(holder, "RescaleType").upper()
    if slope == 0 or OTHER_SCALES.fullmatch(scale):
        raise Refusal(Reason.NO_HOUNSFIELD)
    legible = intercept is not None and (slope is not None or not written(holder, "RescaleSlope"))
    return slope or 1, intercept or 0, legible and bool(HOUNSFIELD.fullmatch(scale))


def _padding(dataset: Dataset, pixels: Pixels, slope: float, intercept: float) -> tuple[int, int] | None:
    """The stored values that are padding yet would show white. Dark padding is left: real air shares its values."""
    bits, signed = pixels.bits, pixels.dtype.kind == "i"
    declared = [short(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    half = 2 ** (bits - 1) if signed else 0
    ends = [(value + half) % 2**bits - half for value in declared if value is not None]
    if ends and min(end * slope + intercept for end in ends) > BLACK + WIDTH:
        return min(ends), max(ends)
    # Undeclared: a small negative number in unsigned pixels would be denser than any metal.
    return (60_000, 65_535) if bits == 16 and not signed and 60_000 * slope + intercept > 50_000 else None
