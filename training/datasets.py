"""Find the labelled images under a path: an index, class folders, or a folder of such sets."""

from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from groundglass.imaging.unpacking import CLUTTER
from training.errors import TrainingError
from training.index import read_index
from training.labels import SPLITS, class_name
from training.samples import Sample

INDEX = "index.csv"


def sets_in(paths: Sequence[Path]) -> list[Path]:
    """A folder with no index of its own, but indexed sets inside, stands for those sets."""
    found: list[Path] = []
    for path in paths:
        inside = [] if (path / INDEX).exists() else sorted(index.parent for index in path.glob(f"*/{INDEX}"))
        found += inside or [path]
    return list(dict.fromkeys(path.resolve() for path in found))


def load_set(path: Path) -> list[Sample]:
    index = path if path.is_file() else path / INDEX
    if index.is_file():
        samples = read_index(index, index.parent.name)
    else:
        samples = [sample for folder in class_folders(path) for sample in _class_samples(folder, path)]
    if not samples:
        raise TrainingError(f"{path} holds no images. It needs an {INDEX}, or a folder of images for each class.")
    return samples


def class_folders(path: Path) -> list[Path]:
    """Directly inside the set, or inside its train, val and test folders."""
    if not path.is_dir() or (path / INDEX).exists():
        return []
    folders = _folders(path)
    if all(folder.name.lower() in SPLITS for folder in folders):
        return [inner for folder in folders for inner in _folders(folder)]
    return folders


def _folders(path: Path) -> list[Path]:
    return natsorted(child for child in path.iterdir() if child.is_dir() and not child.name.startswith((".", "__")))


def _class_samples(folder: Path, root: Path) -> list[Sample]:
    """A folder inside a class's folder is a patient, unless it is the only one: unzipping leaves those."""
    split = "" if folder.parent == root else SPLITS[folder.parent.name.lower()]
    files = natsorted(file for file in folder.rglob("[!.]*") if file.is_file() and not CLUTTER.search(file.as_posix()))
    parts = [file.relative_to(folder).parts[:-1] for file in files]
    while len({inner[:1] for inner in parts}) == 1 and parts[0]:
        parts = [inner[1:] for inner in parts]
    label = class_name(folder.name)
    return [Sample(file, label, root.name, "".join(inner[:1]), split) for file, inner in zip(files, parts, strict=True)]
