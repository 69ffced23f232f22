"""NIfTI, MetaImage and NRRD. A format's module reads the header, and `voxels` reads the rest for all three."""

import importlib
import posixpath
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.archives import unpack
from groundglass.imaging.compression import decompressed, from_gzip
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.files import File, Spool, files_at
from groundglass.imaging.geometry import Grid
from groundglass.imaging.kinds import VOLUMES, Kind
from groundglass.imaging.unpacking import Unpacker
from groundglass.imaging.volume import Volume
from groundglass.imaging.volume_files.layout import LONGEST_HEADER, Layout
from groundglass.imaging.volume_files.voxels import planes_of
from groundglass.settings import read_settings

NO_DATA = "This is only a volume's header. Send it together with its data file, such as the .raw."
NOT_A_MASK = "This mask is not a NIfTI, MetaImage or NRRD file."
MISFIT = "This mask does not lie on its scan's voxels: {}. Resample it onto the scan."
SAME_PLACE_MM = 0.25


def locate(file: File, kind: Kind, upload: Mapping[str, File]) -> tuple[Layout, File]:
    """A header's layout, and the file with its voxels. `upload` has every file that it may name, by path."""
    # Imported only now, as nibabel would slow every start.
    reader = importlib.import_module(f"{__name__}.{kind.name.lower()}")
    with refusing_damage(), file.open() as stream, np.errstate(all="ignore"):
        layout = reader.layout_of(stream.read(LONGEST_HEADER), posixpath.basename(file.name))
    if not layout.data_names:
        return layout, file
    folder, names = posixpath.dirname(file.path), [name.replace("\\", "/") for name in layout.data_names]
    # A header may still hold the path that its data had on another machine.
    for name in (*names, *map(posixpath.basename, names)):
        for ending in ("", ".gz"):
            path = posixpath.normpath(posixpath.join(folder, name + ending))
            if data := upload.get(path) or (file.beside and file.beside(name + ending)):
                return layout, decompressed(data, from_gzip) if ending else data
    raise Refusal(Reason.DAMAGED, NO_DATA)


def read_volume(name: str, layout: Layout, data: File, unpacker: Unpacker) -> Volume:
    """Raises a refusal for what is past a limit, damaged, or not an axial CT."""
    with refusing_damage():
        grid, planes = planes_of(data, layout, unpacker)
    return Volume.on_grid(name, grid, planes)


def read_mask(path: Path, volume: Volume) -> Array:
    """A volume file's labels as uint8 slices × rows × columns, aligned with `volume.slices` in the standard view.

    The mask may have any axis order, and more slices than the volume. Raises a refusal if it does not fit.
    """
    with Spool() as spool:
        unpacker = Unpacker(read_settings(), spool)
        found = next(unpack(files_at(path), unpacker), None)
        if not found or found.kind not in VOLUMES:
            raise Refusal(Reason.UNSUPPORTED, NOT_A_MASK)
        layout, data = locate(found.file, found.kind, {})
        with refusing_damage():
            grid, planes = planes_of(data, layout, unpacker)
        labels = (np.rint(np.nan_to_num(planes(plane))).clip(0, 255) for plane in _planes_under(volume, grid))
        return np.stack([grid.view.standard(image.astype(np.uint8)) for image in labels])


def _planes_under(volume: Volume, mask: Grid) -> list[int]:
    """By their place in the patient where both say it, and otherwise in order."""
    grid, count = volume.grid, len(mask.slices)
    if mask.view.standard_shape != (grid.view.standard_shape if grid else volume.slices[0].hounsfield().shape):
        raise Refusal(Reason.DAMAGED, MISFIT.format("its slices have another size"))
    if grid is None or volume.affine is None or mask.view.normal is None:
        if count != len(volume.slices):
            raise Refusal(Reason.DAMAGED, MISFIT.format("it has another number of slices"))
        if volume.oriented and mask.view.normal is None:
            raise Refusal(Reason.DAMAGED, MISFIT.format("it has no orientation"))
        return sorted(range(count), key=lambda plane: mask.slices[plane] or 0)
    positions = np.array([mask.position(plane) for plane in range(count)])
    planes = [int(np.abs(positions - item.position).argmin()) for item in volume.slices]
    apart = np.abs(positions[planes] - [item.position for item in volume.slices]).max()
    aside = np.linalg.norm(mask.centre(planes[grid.slices[0] or 0]) - grid.centre(0))
    if apart > SAME_PLACE_MM or aside > max(mask.view.spacing or (0,)):
        raise Refusal(Reason.DAMAGED, MISFIT.format("its slices lie elsewhere"))
    return planes
