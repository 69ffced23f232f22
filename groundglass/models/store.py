"""The model store: a folder a model, in the package's own store and in the user's."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from groundglass.errors import ChoiceError, SetupError
from groundglass.models.manifest import FinderManifest, Manifest
from groundglass.settings import bundled

DEFAULT = "default"
FINDER = "lung-finder"
MANIFEST = "manifest.json"
CARD = "card.md"
CURVES = "curves.svg"

M = TypeVar("M", Manifest, FinderManifest)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class StoredModel(Generic[M]):
    """A model whose manifest is valid and whose files match their hashes."""

    folder: Path
    manifest: M

    @classmethod
    def open(cls, folder: Path, schema: type[M]) -> "StoredModel[M]":
        try:
            manifest = schema.model_validate_json((folder / MANIFEST).read_bytes())
            for name, expected in manifest.files.items():
                _check(folder / name, expected)
        except OSError as error:
            raise SetupError(f"{error.filename} cannot be read: {error.strerror}.") from error
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["loc"] == ("format",):
                raise SetupError(f"{folder / MANIFEST} is in a newer format. Upgrade Groundglass.") from error
            raise SetupError(f"{folder / MANIFEST} is not valid: {fault['msg']} {list(fault['loc'])}.") from error
        return cls(folder, manifest)

    @property
    def name(self) -> str:
        return self.folder.name

    def with_bfloat16(self, allowed: bool) -> "StoredModel[M]":
        return StoredModel(self.folder, self.manifest.model_copy(update={"bfloat16": allowed}))

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.manifest.model_dump(mode="json")}

    @property
    def curves(self) -> bytes | None:
        path = self.folder / CURVES
        return path.read_bytes() if path.exists() else None

    @property
    def card(self) -> str:
        path = self.folder / CARD
        return path.read_text("utf-8") if path.exists() else self.manifest.description


def _check(path: Path, expected: str) -> None:
    if sha256(path) == expected:
        return
    with path.open("rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            raise SetupError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull`.")
    raise SetupError(f"{path} does not match the hash in its manifest: it is damaged or was changed. Export it again.")


class Store:
    """A user's model hides a bundled one of the same name."""

    def __init__(self, users: Path) -> None:
        manifests = (
            path for root in (bundled("model_store"), users) for path in sorted(root.glob(f"[!.]*/{MANIFEST}"))
        )
        self._folders = {path.parent.name: path.parent for path in manifests}

    @property
    def names(self) -> list[str]:
        """The classifiers, the default first."""
        return sorted(self._folders.keys() - {FINDER}, key=lambda name: (name != DEFAULT, name))

    def model(self, name: str) -> StoredModel[Manifest]:
        if name not in self.names:
            raise ChoiceError(f"There is no model named {name!r}. Choose from: {', '.join(self.names)}.")
        return StoredModel.open(self._folders[name], Manifest)

    def finder(self) -> StoredModel[FinderManifest]:
        return StoredModel.open(self._folders.get(FINDER, bundled("model_store") / FINDER), FinderManifest)
