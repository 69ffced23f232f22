"""A scan as the reader takes it, whatever it was saved as."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from groundglass.arrays import Array, Grey
from groundglass.imaging.geometry import Grid, View
from groundglass.imaging.hounsfield import require_hounsfield
from groundglass.imaging.window import BLACK, lung_window

if TYPE_CHECKING:
    from groundglass.imaging.dicom.frames import Frame

DENSEST = 1e6
"""Far above any metal, yet safe to add up."""


@dataclass(frozen=True)
class Slice:
    file: str
    position: float | None
    """Millimetres towards the head."""
    hounsfield: Callable[[], Array]
    """Decodes it: float32 rows × columns, in the standard view where that is known. Raises a refusal if damaged."""
    pixel_area: float | None = None
    """Of a pixel of `hounsfield`, in square millimetres."""
    frame: "Frame | None" = None
    """Where a DICOM slice came from, for the results that refer to it."""
    plane: int = 0
    """Its index in a volume file or an array."""

    def grey(self) -> Grey:
        return lung_window(self.hounsfield())


@dataclass(frozen=True)
class Volume:
    """Axial slices in Hounsfield units, each decoded when it is asked for."""

    slices: tuple[Slice, ...]
    """From head to foot where positions are known."""
    oriented: bool = False
    """Whether a header vouches for the plane and the sides. Otherwise the lung finder judges each slice."""
    grid: Grid | None = None
    """The source's own voxels. Pictures have none."""

    @classmethod
    def from_array(cls, voxels: ArrayLike, affine: ArrayLike | None = None, name: str = "array") -> "Volume":
        """Wrap Hounsfield units with three axes in any order. The array is not copied.

        `affine` is 4 × 4, from an index to millimetres towards the right, the front and the head, as in nibabel.
        Raises ValueError for the wrong shapes, and a refusal for what is not an axial CT.
        """
        array, matrix = np.asarray(voxels), None if affine is None else np.array(affine, float)
        if array.ndim != 3 or not array.size or array.dtype.kind not in "biuf":
            raise ValueError(f"The voxels must be real numbers with three axes, not {array.dtype} of {array.shape}.")
        if matrix is not None and matrix.shape != (4, 4):
            raise ValueError(f"The affine must have the shape (4, 4), not {matrix.shape}.")
        grid = Grid.of(array.shape, matrix)
        return cls.on_grid(name, grid, grid.planes(array).__getitem__)

    @classmethod
    def on_grid(cls, name: str, grid: Grid, stored: Callable[[int], Array]) -> "Volume":
        """`stored` gives each of the grid's planes. Refuses values that are not Hounsfield units."""
        view, planes = grid.view, sorted(range(len(grid.slices)), key=lambda plane: grid.slices[plane] or 0)
        slices = tuple(
            Slice(name, grid.position(plane), partial(_standard, view, stored, plane), view.pixel_area, plane=plane)
            for plane in planes
        )
        require_hounsfield([item.hounsfield for item in slices])
        return cls(slices, view.normal is not None, grid)

    @property
    def hounsfield(self) -> bool:
        """Whether its values were measured. A picture's only stand for those of a lung window."""
        return self.grid is not None

    @property
    def affine(self) -> Array | None:
        """Of the source's own voxels, where it says how they lie in the patient."""
        return self.grid.affine if self.grid and self.grid.placed and self.oriented else None


def _standard(view: View, stored: Callable[[int], Array], plane: int) -> Array:
    with np.errstate(all="ignore"):
        values = stored(plane).astype(np.float32)
    # Resampling tools leave NaN outside the field of view; fmax makes it black.
    return view.standard(np.minimum(np.fmax(values, np.float32(BLACK)), np.float32(DENSEST)))
