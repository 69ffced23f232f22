"""A pydicom decoder plug-in on imagecodecs: several times as fast as the usual ones, and BSD-licensed."""

from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from groundglass.imaging.dicom import decoder_process

PLUGIN = "groundglass"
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


def is_available(syntax: str) -> bool:
    return syntax in CODECS


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    codec = CODECS[runner.transfer_syntax]
    # libjpeg would fill what is missing with grey and say nothing.
    if codec != "dicomrle" and b"\xff\xd9" not in data.rstrip(b"\0")[-16:]:
        raise ValueError("The code stream does not end.")
    return decoder_process.decode(codec, data, runner.rows, runner.columns, runner.pixel_dtype.str)


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
