"""A synthetic scan, for a newcomer who has none at hand."""

from functools import cache

import numpy as np
from flask import Blueprint, Response

from groundglass.arrays import Array
from groundglass.imaging.geometry import Grid
from groundglass.imaging.synthetic import PIXEL_MM, chest
from groundglass.web.downloads import attachment

blueprint = Blueprint("example", __name__)
NAME = "Synthetic example, not a patient.nii.gz"
SLICES, SLICE_MM = 64, 5
OPACITIES = {"left": (0.3, 0.4), "right": (0.45, 0.7)}
"""Between which heights, from 0 at the neck to 1 at the abdomen."""


@blueprint.app_context_processor
def named() -> dict[str, str]:
    return {"example_name": NAME}


@blueprint.get("/example")
def volume() -> Response:
    return attachment(_nifti(), "synthetic-example.nii.gz")


@cache
def _nifti() -> bytes:
    from groundglass.imaging.volume_files.nifti import written

    def at(height: float) -> Array:
        return chest(height, next((side for side, (top, bottom) in OPACITIES.items() if top <= height <= bottom), None))

    voxels = np.stack([at(height) for height in np.linspace(0, 1, SLICES)]).T
    return written(voxels, Grid.of(voxels.shape, np.diag([-PIXEL_MM, -PIXEL_MM, -SLICE_MM, 1.0])), intent="none")
