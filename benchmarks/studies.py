"""A real study, stretched to any length and saved in other ways."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import imagecodecs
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
    files = {}
    for i in range(count):
        dataset = originals[(2 * i + 1) * len(originals) // (2 * count)]
        dataset.SOPInstanceUID, dataset.ImagePositionPatient = uid.generate_uid(), [0, 0, round(320 * i / count, 4)]
        files[f"{i}.dcm"] = saved(dataset)
    return files


def zipped(members: Iterable[tuple[str, bytes]], claimed: int = 0) -> Files:
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members:
            archive.writestr(name, content)
            archive.getinfo(name).file_size += claimed
    return {"scan.zip": stream.getvalue()}


def other_formats(jpeg_lossless: Files) -> dict[str, Files]:
    plain, wavelets, pictures = {}, {}, {}
    for name, content in jpeg_lossless.items():
        dataset = pydicom.dcmread(io.BytesIO(content))
        pixels = imagecodecs.jpeg8_decode(get_frame(dataset.PixelData, 0))
        pixels = pixels.view("i2") if dataset.PixelRepresentation else pixels
        grey = lung_window(pixels * float(dataset.RescaleSlope) + float(dataset.RescaleIntercept))
        pictures[f"{name}.png"] = cv2.imencode(".png", grey)[1].tobytes()
        dataset.PixelData = encapsulate([bytes(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True))])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        wavelets[name] = saved(dataset)
        del dataset.PixelData
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.add_new("PixelData", "OW", pixels.tobytes())
        plain[name] = saved(dataset)
    return {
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
