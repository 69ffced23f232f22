"""PNG, JPEG and their kin, as 8-bit grey."""

import numpy as np
from PIL import Image, ImageOps

from groundglass.arrays import Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF")
DEEP_MESSAGE = (
    "This picture has more than 8 bits and does not say which window or Hounsfield scale it holds. "
    "Send the DICOM, or an 8-bit picture in a lung window (level -600, width 1500)."
)


def read_picture(file: File, max_pixels: int) -> Grey:
    too_large = Refusal.past_limit("max_pixels", max_pixels, "pixels a slice")
    with refusing_damage(), file.open() as stream:
        try:
            image: Image.Image = Image.open(stream, formats=FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        if image.width * image.height > max_pixels:
            raise too_large
        # A phone's JPEG has a second frame too, but that is a preview.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise Refusal(Reason.UNSUPPORTED, "This file holds several pictures. Send the DICOM, or one file a slice.")
        ImageOps.exif_transpose(image, in_place=True)
        return _from_deep(image) if image.mode[0] in "IF" else np.asarray(image.convert("L"))


def _from_deep(image: Image.Image) -> Grey:
    """Pillow would clip these to white. Only two scales are unambiguous: 0 to 255, and all of 16 bits."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if low >= 0 and 1 < high <= 255:
        return values.astype(np.uint8)
    if low >= 0 and 60_000 < high <= 65_535:
        return np.asarray(np.rint(values / np.float32(257)), np.uint8)
    raise Refusal(Reason.WRONG_WINDOW, DEEP_MESSAGE)
