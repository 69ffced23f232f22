"""Members that are scikit-learn estimators, stored with skops."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import SetupError
from groundglass.models.runtime import Network

TRUSTED = [
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.tree._tree.Tree",
]
"""Plain data holders that skops does not trust of its own accord."""


def flatten(images: Array) -> Array:
    """Each image min-max scaled, as one row."""
    rows = images.reshape(len(images), -1).astype(np.float32)
    rows -= rows.min(axis=1, keepdims=True)
    rows /= np.maximum(rows.max(axis=1, keepdims=True), 1)
    return rows


def load_members(paths: Sequence[Path]) -> Network:
    import skops.io  # Brings in all of scikit-learn, which the default model does not need.

    try:
        estimators = [skops.io.load(path, trusted=TRUSTED) for path in paths]
    except (TypeError, ValueError, KeyError, BadZipFile) as error:
        raise SetupError(f"A member in {paths[0].parent} cannot be loaded safely: {error}") from error

    def run(images: Array) -> dict[str, Array]:
        rows = flatten(images)
        return {"members": np.stack([estimator.predict_proba(rows) for estimator in estimators], axis=1)}

    return run
