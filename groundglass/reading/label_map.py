"""A reading's masks as a NIfTI label map, on the voxels of the scan that was read."""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from groundglass.imaging.files import write_whole
from groundglass.imaging.geometry import Grid, View
from groundglass.imaging.volume import Slice
from groundglass.reading.study import Examined

ENDING = ".labels.nii.gz"
LONGEST_NAME = 200
"""In bytes, which leaves room for the ending within a file system's 255."""


def label_map(examined: Examined) -> bytes:
    """A .nii.gz file, for a study that was read and whose spool is still open. A slice that was not read is all 0."""
    from groundglass.imaging.volume_files.nifti import written

    volume, scan = examined.volume, examined.scan
    if volume is None or scan is None:
        raise ValueError("A refused study has no label map.")
    results = {_identity(result.slice): result for result in examined.slices}
    rows, columns = scan.slabs[0].shape[:: -1 if scan.turns % 2 else 1]
    grid = volume.grid or Grid.unplaced(len(volume.slices), View((rows, columns)))
    labels = np.zeros(grid.shape, np.uint8, order="F")
    for plane, index in zip(grid.planes(labels), grid.slices, strict=True):
        if index is not None and (result := results.get(_identity(volume.slices[index]))) and result.masks:
            plane[:] = grid.view.stored(np.ascontiguousarray(np.rot90(result.masks.labels(), scan.turns)))
    return written(labels, grid)


class LabelMaps:
    """Writes one upload's label maps into a folder, each named for its reading's source."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._names = folder, Counter[str]()

    def write(self, examined: Examined) -> None:
        if examined.result.status == "read":
            self._names[name := _name(examined.result.source)] += 1
            nth = f".{self._names[name]}" if self._names[name] > 1 else ""
            write_whole(self._folder / f"{name}{nth}{ENDING}", [label_map(examined)])


def _identity(item: Slice) -> Hashable:
    """What a slice keeps when it is turned upright."""
    return item.file, item.plane, id(item.frame)


def _name(source: str) -> str:
    name = "__".join(re.sub(r'[\0-\x1f\\:*?"<>|]', "_", part) for part in source.split("/") if part.strip("."))
    if len(encoded := name.encode()) > LONGEST_NAME:
        return f"{hashlib.sha256(encoded).hexdigest()[:8]}{encoded[8 - LONGEST_NAME :].decode(errors='ignore')}"
    return name or "scan"
