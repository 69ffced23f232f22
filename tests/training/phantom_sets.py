"""Phantoms laid out as the public data sets are."""

import nibabel
import numpy as np

from groundglass.imaging.window import lung_window
from tests.phantom import chest, named, picture, volume
from tests.support import write
from training.recipes.default.sources import NO_INFECTION, SLICE_SETS

HEADER = "file,label,patient,split,lung_mask,opacity_mask"
SPLITS = ("train", "val", "test")


def chest_with_masks(height, side=None):
    clear, actual = chest(height), chest(height, side)
    lung = (clear < -400) & (clear > -930)
    lung[:60] = lung[200:] = lung[:, :30] = lung[:, 226:] = False
    return actual, lung, lung & (actual - clear > 150)


def public_sets(root):
    for name in SLICE_SETS:
        _slice_set(root / "slices" / name, name)
    studies(root / "studies", dict.fromkeys(SPLITS, (None, None, "left", "right")))
    return root


def studies(folder, sides, count=14):
    """A folder of DICOM for each side with opacities, or None, in each split; and the clear ones' lungs as NIfTI."""
    rows = [HEADER]
    for split, own in sides.items():
        for i, side in enumerate(own):
            name = f"{split}-{i}"
            write(named(volume(count + i, side, PatientID=name)), folder / name)
            rows.append(f"{name},{'covid' if side else 'non-covid'},{name},{split},{'' if side else f'{name}.nii.gz'},")
            lungs = np.stack([chest_with_masks(height)[1] for height in np.linspace(0, 1, count + i)])
            affine = np.diag([-1.35, -1.35, -320 / (count + i - 1), 1]) + np.outer([170, 170, 0, 0], [0, 0, 0, 1])
            nibabel.save(nibabel.Nifti1Image(lungs.T.astype(np.uint8), affine), folder / f"{name}.nii.gz")
    return write({"index.csv": "\n".join(rows).encode()}, folder)


def _slice_set(folder, name):
    files, rows = {}, [HEADER]
    whole = name == "medseg-volumes"
    for number, split in enumerate(SPLITS):
        for i, height in enumerate(np.linspace(0.02, 0.98, 12) if whole else np.linspace(0.3, 0.7, 4)):
            side = None if name in NO_INFECTION or i % 4 == 0 else ("right", "left")[i % 2]
            hounsfield, lung, opacity = chest_with_masks(height + number / 200, side)
            stem, label = f"{split}_{i}", "covid" if opacity.any() else "non-covid" if lung.any() else "no-lung"
            images = {"": lung_window(hounsfield), "lungs/": lung, "opacities/": opacity}
            files |= {f"{part}{stem}.png": picture(image) for part, image in images.items()}
            lung_mask = f"lungs/{stem}.png" * whole
            opacity_mask = f"opacities/{stem}.png" * name.startswith(("medseg", "coronacases"))
            rows.append(f"{stem}.png,{label},{name}-{split},{split},{lung_mask},{opacity_mask}")
    write(files | {"index.csv": "\n".join(rows).encode()}, folder)
