"""PNG, JPEG and their kin, as 8-bit grey."""

import re

import cv2
import numpy as np
from PIL import Image, ImageOps

from groundglass.arrays import Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File
from groundglass.imaging.kinds import HEIF

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
DEEP_MESSAGE = (
    "This picture has more than 8 bits and does not say which window or Hounsfield scale it holds. "
    "Send the DICOM, or an 8-bit picture in a lung window (level -600, width 1500)."
)
PHOTOGRAPH = (
    "This picture is not an axial chest CT: it is a camera's photograph, by its format or its size. "
    "Send the DICOM, or a lung-window picture of a slice."
)
COLOURED = (
    "This picture is not an axial chest CT in grey: it is a photograph, or in false colours such as viridis or magma. "
    "Send the DICOM, or a grey lung-window picture of a slice."
)
LARGEST_SLICE = 4096 * 4096
"""A JPEG with more pixels than this comes from a camera."""
VIVID = 24
"""A pixel is coloured when its channels differ by more than this many levels."""
TINT_DEGREES = 30


def read_picture(file: File, max_pixels: int) -> Grey:
    too_large, photograph = (
        Refusal.past_limit("max_pixels", max_pixels, "pixels a slice"),
        Refusal(Reason.NOT_CHEST_CT, PHOTOGRAPH),
    )
    with refusing_damage(), file.open() as stream:
        if re.match(HEIF, head := stream.read(12), re.DOTALL):
            raise photograph
        jpeg = head.startswith(b"\xff\xd8")
        try:
            image: Image.Image = Image.open(stream, formats=FORMATS)
        except Image.DecompressionBombError:
            raise (photograph if jpeg else too_large) from None
        if (area := image.width * image.height) > max_pixels:
            raise photograph if jpeg and area > LARGEST_SLICE else too_large
        # A phone's JPEG has a second frame too, but that is a preview.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise Refusal(Reason.UNSUPPORTED, "This file holds several pictures. Send the DICOM, or one file a slice.")
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            return _from_deep(image)
        if image.mode not in ("1", "L", "LA") and _in_many_colours(image):
            raise Refusal(Reason.NOT_CHEST_CT, COLOURED)
        return np.asarray(image.convert("L"))


def _in_many_colours(image: Image.Image) -> bool:
    """Annotations colour little of a picture, and a tint or a coloured border has one hue. A colour map fails both."""
    sample = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST).convert("RGB"))
    brightest, darkest = sample.max(axis=2), sample.min(axis=2)
    coloured = brightest - darkest > VIVID
    # Black and white are margins and air as often as not.
    grey = ~coloured & (brightest > VIVID) & (darkest < 255 - VIVID)
    if coloured.mean() < 0.1 or coloured.sum() < 2 * grey.sum():
        return False
    hues = cv2.cvtColor(sample.astype(np.float32), cv2.COLOR_RGB2HSV)[..., 0][coloured]
    around = (hues - np.degrees(np.angle(np.exp(1j * np.radians(hues)).mean())) + 180) % 360
    return bool(np.ptp(np.percentile(around, [5, 95])) > TINT_DEGREES)


def _from_deep(image: Image.Image) -> Grey:
    """Pillow would clip these to white. Only two scales are unambiguous: 0 to 255, and all of 16 bits."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if low >= 0 and 1 < high <= 255:
        return values.astype(np.uint8)
    if low >= 0 and 60_000 < high <= 65_535:
        return np.asarray(np.rint(values / np.float32(257)), np.uint8)
    raise Refusal(Reason.WRONG_WINDOW, DEEP_MESSAGE)
