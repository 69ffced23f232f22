"""NIfTI-1 and NIfTI-2, as one file or as a .hdr with its .img."""

import gzip
import io
import re

import nibabel
import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.geometry import Grid
from groundglass.imaging.volume_files.layout import Layout

MILLIMETRES = {1: 1000, 3: 0.001}
"""In a metre and in a micron, by the low three bits of xyzt_units."""


def layout_of(head: bytes, name: str) -> Layout:
    version = nibabel.Nifti2Header if head[4:7] in (b"n+2", b"ni2") else nibabel.Nifti1Header
    # Its checks would write to the log.
    header = version(head[: version.sizeof_hdr], check=False)
    if header["pixdim"][0] != -1:
        header["pixdim"][0] = 1
    scale = MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1)
    placed = header["sform_code"] > 0 or header["qform_code"] > 0
    alone, stem = header["magic"] == version.single_magic, re.sub(r"(?i)\.hdr(\.gz)?$", "", name)
    slope, intercept = header.get_slope_inter()
    return Layout(
        tuple(map(int, header.get_data_shape())),
        header.get_data_dtype(),
        np.diag([scale, scale, scale, 1]) @ header.get_best_affine() if placed else None,
        tuple(scale * abs(float(size)) for size in header.get_zooms()),
        data_names=() if alone else (f"{stem}.img", f"{stem}.IMG"),
        start=max(header.get_data_offset(), version.single_vox_offset if alone else 0),
        slope=slope or 1,
        intercept=intercept or 0,
    )


def written(voxels: Array, grid: Grid, intent: str = "label") -> bytes:
    """As a .nii.gz file."""
    image = nibabel.Nifti1Image(voxels, None)
    image.header.set_xyzt_units("mm")
    image.header.set_intent(intent)
    image.set_qform(grid.affine, "scanner" if grid.placed else "unknown")
    image.set_sform(grid.affine, "scanner" if grid.placed else "unknown")
    with gzip.GzipFile(fileobj=(packed := io.BytesIO()), mode="wb", compresslevel=3, mtime=0) as stream:
        image.to_stream(stream)
    return packed.getvalue()
