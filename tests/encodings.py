"""The same DICOM image, saved in other ways."""

import copy

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from tests.phantom import encoded

ENCODERS = {
    uid.JPEGLossless: lambda pixels: imagecodecs.jpeg8_encode(
        pixels.view("u2"), lossless=True, predictor=4, bitspersample=16
    ),
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(
        pixels.view("u2"), lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    *ENCODERS,
]


def in_syntax(item, syntax, **encapsulation):
    item = copy.deepcopy(item)
    pixels = item.pixel_array
    if syntax == uid.RLELossless:
        item.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    elif syntax in ENCODERS:
        frames = pixels.reshape(-1, item.Rows, item.Columns)
        item.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames], **encapsulation)
        item["PixelData"].VR, item["PixelData"].is_undefined_length = "OB", True
    elif syntax == uid.ExplicitVRBigEndian:
        item.PixelData = pixels.byteswap().tobytes()
    item.file_meta.TransferSyntaxUID = syntax
    return encoded(item, implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian)


def with_pixels(item, pixels, **attributes):
    item = copy.deepcopy(item)
    item.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False)
    item.update(attributes)
    return item


def rescaled(item, slope=1, intercept=0, dtype="i2"):
    stored = (item.pixel_array.astype(float) - intercept) / slope
    return with_pixels(item, np.rint(stored).astype(dtype), RescaleSlope=slope, RescaleIntercept=intercept)


def enhanced(items):
    """One Enhanced CT file, with rescale and position only in the functional groups."""

    def group(item, **macros):
        holder = Dataset()
        for macro, keywords in macros.items():
            setattr(holder, macro, [Dataset()])
            holder[macro][0].update({keyword: item.get(keyword) for keyword in keywords})
        return holder

    shared = {"PlaneOrientationSequence": ["ImageOrientationPatient"], "PixelMeasuresSequence": ["PixelSpacing"]}
    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    whole = with_pixels(
        items[0], np.stack([item.pixel_array for item in items]), SOPClassUID=uid.EnhancedCTImageStorage
    )
    whole.SharedFunctionalGroupsSequence = [group(items[0], **shared)]
    whole.PerFrameFunctionalGroupsSequence = [group(item, **own) for item in items]
    for keywords in (*shared.values(), *own.values()):
        for keyword in keywords:
            delattr(whole, keyword)
    return whole
