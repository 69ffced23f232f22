"""Find the labelled slices and studies under a path: a table, class folders, or a folder of such sets."""

from collections.abc import Sequence
from pathlib import Path

from natsort import natsorted

from groundglass.imaging.unpacking import CLUTTER
from training.data.index import is_index, read_index
from training.data.labels import NEGATIVE, POSITIVE, SPLITS, class_name
from training.data.samples import Sample
from training.errors import TrainingError

INDEX = "index.csv"
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif")


def sets_in(paths: Sequence[Path]) -> list[Path]:
    """A folder with no index of its own, but indexed sets inside, stands for those sets."""
    found: list[Path] = []
    for path in paths:
        inside = [] if (path / INDEX).exists() else sorted(index.parent for index in path.glob(f"*/{INDEX}"))
        found += inside or [path]
    return list(dict.fromkeys(path.resolve() for path in found))


def load_set(path: Path) -> list[Sample]:
    if index := _table_of(path):
        samples = read_index(index, index.parent.name)
    else:
        samples = [sample for folder in class_folders(path) for sample in _class_samples(folder, path)]
    if not samples:
        raise TrainingError(f"{path} holds no images. It needs an {INDEX}, or a folder of images for each class.")
    return samples


def class_folders(path: Path) -> list[Path]:
    """Directly inside the set, or inside its train, val and test folders."""
    if _table_of(path):
        return []
    folders = _folders(path)
    if all(folder.name.lower() in SPLITS for folder in folders):
        return [inner for folder in folders for inner in _folders(folder)]
    return folders


def _table_of(path: Path) -> Path | None:
    """The index, or the one other table of labels that lies in the folder."""
    if not path.is_dir() or (path / INDEX).is_file():
        return path / INDEX if path.is_dir() else path
    # Beside class folders, a table is the download's own metadata.
    if {class_name(folder.name) for folder in _folders(path)} & {POSITIVE, NEGATIVE, *SPLITS}:
        return None
    tables = [table for table in natsorted(path.glob("[!.]*.[cC][sS][vV]")) if is_index(table)]
    if len(tables) > 1:
        raise TrainingError(f"{path} holds several tables of labels. Name the one to use, such as {tables[0]}.")
    return tables[0] if tables else None


def _folders(path: Path) -> list[Path]:
    return natsorted(child for child in path.iterdir() if child.is_dir() and not child.name.startswith((".", "__")))


def _class_samples(folder: Path, root: Path) -> list[Sample]:
    """A folder inside a class's folder is a patient, unless it is the only one: unzipping leaves those.

    A patient's pictures are labelled one by one. Other files are the patient's study, and are read together.
    """
    split = "" if folder.parent == root else SPLITS[folder.parent.name.lower()]
    files = natsorted(file for file in folder.rglob("[!.]*") if file.is_file() and not CLUTTER.search(file.as_posix()))
    parts = [file.relative_to(folder).parts[:-1] for file in files]
    while len({inner[:1] for inner in parts}) == 1 and parts[0]:
        parts = [inner[1:] for inner in parts]
    samples = []
    for file, inner in zip(files, parts, strict=True):
        whole = file.parents[len(inner) - 1] if inner and file.suffix.lower() not in PICTURES else file
        samples.append(Sample(whole, class_name(folder.name), root.name, "".join(inner[:1]), split))
    return list(dict.fromkeys(samples))
