"""Write a model into a store, whole or not at all."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import h5py
import keras
import numpy as np

from groundglass.models.manifest import FinderManifest, Manifest
from groundglass.models.store import CARD, CURVES, MANIFEST, sha256

NETWORK = "model.h5"
REPLACED = ".replaced"

# Keras calls HDF5 a legacy format on every save; here it is the chosen one.
logging.getLogger("absl").setLevel(logging.ERROR)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, which takes its place when the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as temporary:
        folder = Path(temporary, target.name)
        folder.mkdir()
        yield folder
        if target.exists():
            # A different model may have taken days to train, so it is set aside, not deleted.
            aside = Path(temporary) if hashes(target) == hashes(folder) else target.parent / REPLACED
            aside.mkdir(exist_ok=True)
            target.rename(aside / f"{target.name}-{datetime.now():%Y%m%d-%H%M%S-%f}")
        folder.rename(target)


def save_network(network: keras.Model, folder: Path, half: bool = False) -> dict[str, str]:
    """Returns the manifest's `files`. `half` stores the kernels as float16; Keras widens them on loading."""
    path = folder / NETWORK
    network.save(path, include_optimizer=False)
    if half:
        whole = path.rename(folder / "float32.h5")
        with h5py.File(whole) as source, h5py.File(path, "w") as target:
            target.attrs.update(source.attrs)

            def copy(name: str, node: h5py.Group | h5py.Dataset) -> None:
                if isinstance(node, h5py.Group):
                    target.require_group(name).attrs.update(node.attrs)
                else:
                    target[name] = node[()].astype(np.float16) if node.ndim == 4 else node[()]

            source.visititems(copy)
        whole.unlink()
    return hashes(folder)


def hashes(folder: Path) -> dict[str, str]:
    return {path.name: sha256(path) for path in sorted(folder.iterdir()) if path.suffix in (".h5", ".skops")}


def version_of(files: dict[str, str]) -> str:
    """Weights name their own version, so that no two different models share one."""
    return f"{sum(int(digest[:12], 16) for digest in files.values()) % 16**12:012x}"


def describe(folder: Path, manifest: Manifest | FinderManifest, card: str, curves: bytes | None = None) -> None:
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    (folder / CARD).write_text(card, "utf-8")
    if curves:
        (folder / CURVES).write_bytes(curves)
