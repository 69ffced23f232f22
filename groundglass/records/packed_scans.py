"""A scored scan as the history stores it, without its pixels: masks, geometry and DICOM headers.

With its planes, that is enough to make the DICOM results again. A field added here needs a default.
"""

import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydicom import uid

from groundglass.arrays import Array
from groundglass.imaging.dicom.frames import Frame
from groundglass.imaging.dicom.pixels import Pixels
from groundglass.imaging.files import File
from groundglass.imaging.geometry import Vector, View
from groundglass.imaging.volume import Slice
from groundglass.reading.masks import Masks
from groundglass.reading.planes import Planes, Scale
from groundglass.reading.scoring import Scan, Score, SlabResult


@dataclass(frozen=True)
class _Frame:
    index: int
    view: View
    corner: Vector | None
    order: tuple[float, float, int, str]
    frames: int
    """In its file."""


@dataclass(frozen=True)
class _Slice:
    file: str
    position: float | None
    pixel_area: float | None
    frame: _Frame | None


@dataclass(frozen=True)
class _Slab:
    slices: tuple[_Slice, ...]
    shape: tuple[int, ...]
    lung_share: float
    chest: bool
    masks: Masks | None


class PackedScan(BaseModel):
    model_config = ConfigDict(
        frozen=True, ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )

    scale: Scale
    oriented: bool
    slabs: list[_Slab]
    headers: dict[str, bytes]
    """Each file up to its pixels, by SOP Instance UID."""

    @classmethod
    def of(cls, planes: Planes) -> "PackedScan":
        scan = planes.examined.scan
        assert scan
        slabs = [
            _Slab(tuple(map(_packed, s.slices)), s.shape, s.lung_share, s.chest, s.score.masks if s.score else None)
            for s in scan.slabs
        ]
        files = {item.frame.instance: item.frame.pixels for item in scan.slices if item.frame}
        headers = {instance: _header(pixels) for instance, pixels in files.items()}
        return cls(scale=planes.scale, oriented=scan.oriented, slabs=slabs, headers=headers)

    @classmethod
    def from_bytes(cls, content: bytes) -> "PackedScan":
        return cls.model_validate_json(zlib.decompress(content))

    def to_bytes(self) -> bytes:
        return zlib.compress(self.model_dump_json().encode(), 1)

    def scan(self, hounsfield: Callable[[int], Array]) -> Scan:
        """`hounsfield` gives a slice by its index. The scores hold only their masks."""
        slabs, count, nothing = [], 0, np.empty(0)
        for slab in self.slabs:
            slices = tuple(self._slice(item, partial(hounsfield, i)) for i, item in enumerate(slab.slices, count))
            score = Score(slab.masks.box, nothing, nothing, 0, slab.masks, None) if slab.masks else None
            slabs.append(SlabResult(slices, slab.shape, slab.lung_share, slab.chest, score))
            count += len(slices)
        return Scan(slabs, self.oriented)

    def _slice(self, item: _Slice, hounsfield: Callable[[], Array]) -> Slice:
        frame = None
        if kept := item.frame:
            header = self.headers[kept.order[3]]
            file = File(item.file, "", len(header), partial(io.BytesIO, header))
            pixels = Pixels(
                file, uid.ExplicitVRLittleEndian, len(header), kept.frames, kept.view.shape, np.dtype(np.int16), 16
            )
            frame = Frame(pixels, kept.index, kept.view, kept.corner, 1, 0, True, None, kept.order)
        return Slice(item.file, item.position, hounsfield, item.pixel_area, frame)


def _packed(item: Slice) -> _Slice:
    frame = _Frame(own.index, own.view, own.corner, own.order, own.pixels.frames) if (own := item.frame) else None
    return _Slice(item.file, item.position, item.pixel_area, frame)


def _header(pixels: Pixels) -> bytes:
    with pixels.file.open() as stream:
        return stream.read(pixels.offset)
