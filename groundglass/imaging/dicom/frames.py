"""The axial CT images in a DICOM file: where each lies in the patient, and its Hounsfield units.

Follows PS3.3 C.7.6.2 (Image Plane), C.8.2.1 (CT Image) and C.7.6.16 with C.8.15.3 (Enhanced CT).
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset, uid

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.dicom.header import Header, Pixels
from groundglass.imaging.unpacking import Unpacker
from groundglass.imaging.window import BLACK, WIDTH

CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
OTHER_SCALES = ("OD", "MGML", "Z_EFF", "ED", "EDW", "PCT")
"""Rescale Types that are not attenuation (C.11.1.1.2). Scanners also write HU as US, or in words."""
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
STEEPEST_TILT = np.cos(np.radians(35))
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
class Plane:
    """How to turn an image to the standard view: from the feet, front up, the patient's right on the left."""

    transposed: bool
    row_step: int
    column_step: int
    normal: tuple[float, ...]
    """A unit vector towards the head."""

    def standard(self, image: Array) -> Array:
        return np.ascontiguousarray((image.T if self.transposed else image)[:: self.row_step, :: self.column_step])

    def stored(self, image: Array) -> Array:
        """Back from the standard view."""
        unflipped = image[:: self.row_step, :: self.column_step]
        return unflipped.T if self.transposed else unflipped


@dataclass(frozen=True)
class Frame:
    pixels: Pixels
    index: int
    plane: Plane | None
    """None where an anonymiser has removed the orientation."""
    corner: tuple[float, ...] | None
    """The first pixel's place in the patient, in millimetres."""
    pixel_area: float | None
    """In square millimetres."""
    slope: float
    intercept: float
    padding: tuple[int, int] | None
    order: tuple[float, float, int, str]
    """Acquisition, instance, frame and UID: settles which of two images of one place is kept."""

    @property
    def instance(self) -> str:
        """Its file's SOP Instance UID."""
        return self.order[3]

    def hounsfield(self) -> Array:
        stored = self.pixels.stored(self.index)
        values = stored.astype(np.float32)
        if self.slope != 1:
            values *= np.float32(self.slope)
        values += np.float32(self.intercept)
        if self.padding:
            values[(stored >= self.padding[0]) & (stored <= self.padding[1])] = BLACK
        return self.plane.standard(values) if self.plane else values


def frames_of(header: Header, unpacker: Unpacker) -> list[Frame]:
    """Raises a refusal for a file with no axial CT image in it."""
    dataset = header.dataset
    _require_ct(header)
    _require_plain_slices(dataset)
    pixels = header.pixels(unpacker)
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence")
    frames, refusal = [], Refusal(Reason.DAMAGED)
    for index in range(pixels.options["number_of_frames"]):
        try:
            frames.append(_frame(pixels, index, dataset, [per_frame[index], shared] if per_frame else [shared]))
        except Refusal as error:
            refusal = error
    if not frames:
        raise refusal
    return frames


def _require_ct(header: Header) -> None:
    dataset = header.dataset
    modality, sop_class = str(dataset.get("Modality", "")), dataset.get("SOPClassUID")
    if header.pixel_span is None and (not modality or sop_class in CT_CLASSES):
        raise Refusal(Reason.DAMAGED)
    ct = modality == "CT" or (not modality and sop_class in CT_CLASSES)
    if ct and sop_class not in CT_CLASSES:
        # Converters write real slices as secondary captures; a dose page has no axial plane and scale.
        orientation = _numbers(dataset.get("ImageOrientationPatient"), 6)
        ct = orientation is not None and "RescaleIntercept" in dataset and _is_axial(orientation)
        ct = ct and not any(word in str(dataset.get("ImageType")) for word in ("SCREEN", "DOSE"))
    if not ct or dataset.get("SamplesPerPixel", 1) != 1 or dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        what = f"This is {NOT_CT[modality]}, not a CT image. Send the axial series of a chest CT."
        raise Refusal(Reason.NOT_CT, what if modality in NOT_CT else "")


def _require_plain_slices(dataset: Dataset) -> None:
    terms = set(re.findall(r"\w+", f"{dataset.get('ImageType')} {dataset.get('VolumeBasedCalculationTechnique')}"))
    if "LOCALIZER" in terms:
        raise Refusal(Reason.NOT_AXIAL, "This is a localizer. Send the axial series of the chest.")
    if terms & PROJECTIONS:
        raise Refusal(Reason.NOT_AXIAL, "This is a projection, such as a MIP. Send the plain axial series.")
    if terms & MATERIAL_MAPS:
        raise Refusal(Reason.NO_HOUNSFIELD)


def _frame(pixels: Pixels, index: int, dataset: Dataset, groups: list[Dataset]) -> Frame:
    def value(macro: str, keyword: str) -> Any:
        holder = next((group[macro][0] for group in groups if group.get(macro)), dataset)
        return holder.get(keyword)

    orientation = _numbers(value("PlaneOrientationSequence", "ImageOrientationPatient"), 6)
    plane = _plane(orientation) if orientation and any(orientation) else None
    slope, intercept, scale = (
        value("PixelValueTransformationSequence", f"Rescale{part}") for part in ("Slope", "Intercept", "Type")
    )
    rescale = _numbers([1 if slope is None else slope, intercept], 2)
    if rescale is None or rescale[0] == 0 or scale in OTHER_SCALES:
        raise Refusal(Reason.NO_HOUNSFIELD)
    spacing = _numbers(value("PixelMeasuresSequence", "PixelSpacing"), 2)
    acquisition, instance = (number(dataset, keyword) or 0 for keyword in ("AcquisitionNumber", "InstanceNumber"))
    return Frame(
        pixels,
        index,
        plane,
        corner=_numbers(value("PlanePositionSequence", "ImagePositionPatient"), 3),
        pixel_area=spacing[0] * spacing[1] if spacing and min(spacing) > 0 else None,
        slope=rescale[0],
        intercept=rescale[1],
        padding=_padding(dataset, *rescale),
        order=(acquisition, instance, index, str(dataset.get("SOPInstanceUID", ""))),
    )


def number(dataset: Dataset, keyword: str) -> float | None:
    """Numbers that only label or order an image are often malformed, which is no reason to lose it."""
    try:
        values = _numbers([dataset.get(keyword)], 1)
    except (ValueError, TypeError, OverflowError):
        return None
    return values[0] if values else None


def _numbers(values: Any, count: int) -> tuple[float, ...] | None:
    try:
        numbers = tuple(float(value) for value in values)
    except (TypeError, ValueError):
        return None
    return numbers if len(numbers) == count and all(abs(value) < 1e12 for value in numbers) else None


def _normal(orientation: tuple[float, ...]) -> tuple[float, ...]:
    ax, ay, az, bx, by, bz = orientation
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def _is_axial(orientation: tuple[float, ...]) -> bool:
    return bool(abs(_normal(orientation)[2]) >= STEEPEST_TILT)


def _plane(orientation: tuple[float, ...]) -> Plane:
    normal = _normal(orientation)
    if not _is_axial(orientation):
        view = "sagittal" if abs(normal[0]) > abs(normal[1]) else "coronal"
        raise Refusal(Reason.NOT_AXIAL, f"This is a {view} view, not an axial one. Send the axial series.")
    across, down = orientation[:3], orientation[3:]
    transposed = abs(across[1]) > abs(across[0])
    if transposed:
        across, down = down, across
    headward = tuple(part if normal[2] > 0 else -part for part in normal)
    return Plane(transposed, 1 if down[1] > 0 else -1, 1 if across[0] > 0 else -1, headward)


def _padding(dataset: Dataset, slope: float, intercept: float) -> tuple[int, int] | None:
    """The stored values that are padding yet would show white. Dark padding is left: real air shares its values."""
    bits, signed = dataset.BitsStored, dataset.PixelRepresentation == 1
    written = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Scanners mix up US and SS here, so only the bits are trusted.
    half = 2 ** (bits - 1) if signed else 0
    ends = [(value + half) % 2**bits - half for value in written if isinstance(value, int)]
    if ends and min(end * slope + intercept for end in ends) > BLACK + WIDTH:
        return min(ends), max(ends)
    # Undeclared: a small negative number in unsigned pixels would be denser than any metal.
    return (60_000, 65_535) if bits == 16 and not signed and 60_000 * slope + intercept > 50_000 else None
