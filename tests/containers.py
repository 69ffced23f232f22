"""Files in the archives that users bring, and volumes as other programs write them."""

import io
import struct
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import inflate64
import numpy as np
import SimpleITK as sitk

from tests.phantom import zipped
from tests.support import contents, write

DEFLATE64 = 9


def tarred(files, compression=""):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def deflate64_zipped(files):
    """zipfile stores the packed bytes; the method, checksum and size are then set in both of an entry's headers."""

    def packed(content):
        deflater = inflate64.Deflater()
        return deflater.deflate(content) + deflater.flush()

    archive = bytearray(zipped({name: packed(content) for name, content in files.items()}, zipfile.ZIP_STORED))
    listing = zipfile.ZipFile(io.BytesIO(archive))
    central = listing.start_dir
    for entry, content in zip(listing.infolist(), files.values(), strict=True):
        for method in (entry.header_offset + 8, central + 10):
            fields = (DEFLATE64, 0, zlib.crc32(content), entry.compress_size, len(content))
            struct.pack_into("<H4L", archive, method, *fields)
        central += 46 + len(entry.filename)
    return bytes(archive)


def itk_series(files):
    """DICOM files as ITK reads them."""
    with tempfile.TemporaryDirectory() as folder:
        write(files, Path(folder))
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))


def itk_image(slices, spacing=(1.35, 1.35, 20)):
    image = sitk.GetImageFromArray(np.asarray(slices))
    image.SetSpacing(spacing)
    return image


def volume_files(image, name, compressed=False):
    """As ITK writes them: one file, or a header and its data."""
    with tempfile.TemporaryDirectory() as folder:
        sitk.WriteImage(image, f"{folder}/{name}", compressed, 1)
        return contents(Path(folder))
