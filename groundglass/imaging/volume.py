"""A scan as the reader takes it, whatever it was saved as."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from groundglass.arrays import Array, Grey
from groundglass.imaging.window import lung_window

if TYPE_CHECKING:
    from groundglass.imaging.dicom.frames import Frame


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

    def grey(self) -> Grey:
        return lung_window(self.hounsfield())


@dataclass(frozen=True)
class Volume:
    """Axial slices in Hounsfield units, each decoded when it is asked for."""

    slices: tuple[Slice, ...]
    """From head to foot where positions are known."""
    oriented: bool = False
    """Whether a header vouches for the plane and the sides. Otherwise the lung finder judges each slice."""
