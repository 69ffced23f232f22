"""Measure whether a model keeps its results in bfloat16. Only then does the app use that precision for it."""

import numpy as np

from groundglass.arrays import Array
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import Manifest
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel

TOLERANCE = 0.02


def drift(stored: StoredModel[Manifest], runtime: Runtime, images: Array) -> float | None:
    """The most that a probability moves over held-out images; None where this machine has no bfloat16."""
    if not runtime.has_bfloat16:
        return None
    batches = np.array_split(images, -(-len(images) // runtime.batch))
    exact, fast = (
        np.concatenate([classifier.score(batch).probabilities for batch in batches])
        for classifier in (Classifier(stored.with_bfloat16(on), runtime) for on in (False, True))
    )
    return float(np.abs(fast - exact).max())


def holds(measured: float | None) -> bool:
    return measured is not None and measured <= TOLERANCE
