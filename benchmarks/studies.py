"""A real study, stretched to any length and saved in other ways."""

import copy
import gzip
import io
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import imagecodecs
import nibabel
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from groundglass.imaging.window import lung_window

Files = dict[str, bytes]


def originals_in(study: Path) -> Sequence[pydicom.Dataset]:
    return sorted(map(pydicom.dcmread, study.iterdir()), key=lambda dataset: dataset.ImagePositionPatient[2])


def saved(dataset: pydicom.Dataset) -> bytes:
    dataset.save_as(stream := io.BytesIO())
    return stream.getvalue()


def stretched(originals: Sequence[pydicom.Dataset], count: int) -> Files:
    """`count` slices, evenly over the study's own length, each the nearest original."""
    files, (first, last) = {}, (float(own.ImagePositionPatient[2]) for own in (originals[0], originals[-1]))
    for i in range(count):
        share = (i + 0.5) / count
        dataset = copy.deepcopy(originals[round(share * (len(originals) - 1))])
        dataset.SOPInstanceUID = uid.generate_uid()
        dataset.ImagePositionPatient[2] = round(first + share * (last - first), 4)
        files[f"{i}.dcm"] = saved(dataset)
    return files


def as_jpeg_lossless(originals: Sequence[pydicom.Dataset]) -> Files:
    """Every slice of a study, with its own position."""
    files = {}
    for i, dataset in enumerate(originals):
        stream = imagecodecs.jpeg8_encode(dataset.pixel_array.view("u2"), lossless=True, predictor=1, bitspersample=16)
        files[f"{i}.dcm"] = _compressed(dataset, bytes(stream), uid.JPEGLosslessSV1)
    return files


def _compressed(dataset: pydicom.Dataset, stream: bytes, syntax: uid.UID) -> bytes:
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([stream]), syntax
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    return saved(dataset)


def zipped(members: Iterable[tuple[str, bytes]], claimed: int = 0) -> Files:
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members:
            archive.writestr(name, content)
            archive.getinfo(name).file_size += claimed
    return {"scan.zip": stream.getvalue()}


def other_formats(jpeg_lossless: Files) -> dict[str, Files]:
    plain, wavelets, pictures, planes, heights = {}, {}, {}, [], []
    for name, content in jpeg_lossless.items():
        dataset = pydicom.dcmread(io.BytesIO(content))
        pixels = imagecodecs.jpeg8_decode(get_frame(dataset.PixelData, 0))
        pixels = pixels.view("i2") if dataset.PixelRepresentation else pixels
        planes.append((pixels * float(dataset.RescaleSlope) + float(dataset.RescaleIntercept)).astype(np.int16))
        heights.append(float(dataset.ImagePositionPatient[2]))
        pictures[f"{name}.png"] = cv2.imencode(".png", lung_window(planes[-1]))[1].tobytes()
        stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True)
        wavelets[name] = _compressed(dataset, bytes(stream), uid.JPEG2000Lossless)
        del dataset.PixelData
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.add_new("PixelData", "OW", pixels.tobytes())
        plain[name] = saved(dataset)
    affine = np.diag([-dataset.PixelSpacing[1], -dataset.PixelSpacing[0], heights[1] - heights[0], 1])
    nifti = nibabel.Nifti1Image(np.stack(planes).T, affine).to_bytes()
    return {
        "NIfTI, gzipped": {"scan.nii.gz": gzip.compress(nifti, 1)},
        "Uncompressed": plain,
        "Uncompressed, zipped": zipped(plain.items()),
        "JPEG 2000": wavelets,
        "PNG": pictures,
    }


def written(files: Files, folder: Path) -> Path:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
