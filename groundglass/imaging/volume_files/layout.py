"""What a volume file's header says, whatever its format."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.compression import Decompress
from groundglass.imaging.geometry import Grid, Vector

LONGEST_HEADER = 2**20
AT_THE_END = -1


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    """The fastest axis first."""
    dtype: np.dtype[Any]
    affine: Array | None
    spacing: Vector | None = None
    """Serves where there is no affine."""
    data_names: tuple[str, ...] = ()
    """What the file with the voxels may be called, if it is not the header's own."""
    start: int = 0
    """Where the voxels, or their compressed stream, begin in that file; or AT_THE_END."""
    decompress: Decompress | None = None
    skip: int = 0
    """Bytes before the voxels, once decompressed."""
    slope: float = 1
    intercept: float = 0

    def __post_init__(self) -> None:
        if len(self.shape) < 2 or min(self.shape) < 1 or self.start < AT_THE_END or self.skip < 0:
            raise Refusal(Reason.DAMAGED)
        if max(self.shape[3:], default=1) > 1:
            raise several_volumes()
        if self.dtype.kind not in "iuf":
            raise Refusal(Reason.NO_HOUNSFIELD, "This volume holds colours or complex numbers, not Hounsfield units.")

    @property
    def sizes(self) -> tuple[int, ...]:
        """Always three."""
        return (*self.shape, 1)[:3]

    def grid(self) -> Grid:
        known = self.spacing and all(0 < size < np.inf for size in self.spacing[:3])
        return Grid.of(self.sizes, self.affine, (*self.spacing, 1)[:3] if self.spacing and known else None)


def several_volumes() -> Refusal:
    return Refusal(Reason.UNSUPPORTED, "This file holds several volumes or channels. Save the one CT volume alone.")


def rare_form(what: str) -> Refusal:
    return Refusal(Reason.UNSUPPORTED, f"This volume is stored {what}. Save it as one binary file, such as .nii.gz.")
