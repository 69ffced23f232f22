"""Compressed frames, on imagecodecs: several times as fast as pydicom's usual plug-ins, and BSD-licensed."""

from typing import Any

import numpy as np
from pydicom import uid
from pydicom.pixels.utils import get_j2k_parameters

from groundglass.arrays import Array
from groundglass.imaging.dicom import decoder_process

CODECS = {
    uid.JPEGBaseline8Bit: "jpeg8",
    uid.JPEGExtended12Bit: "jpeg8",
    uid.JPEGLossless: "jpeg8",
    uid.JPEGLosslessSV1: "jpeg8",
    uid.JPEGLSLossless: "jpegls",
    uid.JPEGLSNearLossless: "jpegls",
    uid.JPEG2000Lossless: "jpeg2k",
    uid.JPEG2000: "jpeg2k",
    uid.HTJ2KLossless: "jpeg2k",
    uid.HTJ2KLosslessRPCL: "jpeg2k",
    uid.HTJ2K: "jpeg2k",
    uid.RLELossless: "dicomrle",
}
BEGINNINGS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")
"""Of a JPEG or JPEG-LS stream, a JPEG 2000 stream and a JP2 file."""
JPEG_LS_FRAME = b"\xff\xf7\0\x0b"
"""The marker and length before the precision, with one component."""


def decode(syntax: uid.UID, data: bytes, shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    """Raises ValueError for a damaged frame."""
    codec = CODECS[syntax]
    # libjpeg would fill what is missing with grey and say nothing.
    if codec != "dicomrle" and b"\xff\xd9" not in data.rstrip(b"\0")[-16:]:
        raise ValueError("The code stream does not end.")
    return np.frombuffer(decoder_process.decode(codec, data, *shape, dtype.str), dtype).reshape(shape)


def precision(syntax: uid.UID, data: bytes) -> int | None:
    """The bits that a frame's own header declares, in the codecs that may declare fewer than Bits Stored."""
    if CODECS[syntax] == "jpegls" and (marker := data.find(JPEG_LS_FRAME)) >= 0:
        return data[marker + len(JPEG_LS_FRAME)]
    bits = get_j2k_parameters(data).get("precision") if CODECS[syntax] == "jpeg2k" else None
    return bits if isinstance(bits, int) else None
