"""A stored classifier, loaded and ready to score prepared slices."""

from dataclasses import dataclass

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import SetupError
from groundglass.models import classical, consensus
from groundglass.models.manifest import Manifest
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel


@dataclass(frozen=True)
class Scores:
    """One row an image. The maps cover the prepared image, at the network's own resolution."""

    probabilities: Array
    """Images × classes."""
    members: Array
    """Images × members × classes."""
    logits: Array | None
    """Of the positive class, before calibration, which flattens all plain cases to one probability."""
    masks: Array | None
    """Images × rows × columns × probabilities of lung, of opacity and perhaps of typical opacity."""
    activation: Array | None
    """Images × rows × columns × 1: where the evidence for the positive class lies."""


class Classifier:
    def __init__(self, stored: StoredModel[Manifest], runtime: Runtime) -> None:
        self.stored, self.name = stored, stored.name
        self.manifest = manifest = stored.manifest
        if manifest.network:
            path = stored.folder / manifest.network
            self._network = runtime.load(path, manifest.files[manifest.network], manifest.bfloat16)
        else:
            self._network = classical.load_members([stored.folder / str(member.file) for member in manifest.members])
        self._try_out()

    def score(self, images: Array) -> Scores:
        """`images` is images × size × size, from `imaging.crop.prepare`."""
        outputs = self._network(images)
        if self.manifest.join == "vote":
            weights = np.array([member.weight for member in self.manifest.members])
            outputs["probabilities"] = consensus.vote(outputs["members"], weights, self.manifest.positive_index)
        # In bfloat16 a softmax sums to 1 only within 0.004.
        joined, members = (
            outputs[name] / outputs[name].sum(-1, keepdims=True) for name in ("probabilities", "members")
        )
        return Scores(joined, members, outputs.get("logits"), outputs.get("outlines"), outputs.get("activation"))

    def _try_out(self) -> None:
        """Warms the runtime, and finds a wrong manifest before a patient's scan does."""
        manifest = self.manifest
        mismatch = SetupError(
            f"The files in {self.stored.folder} do not have the size, classes or members of their manifest."
        )
        try:
            scores = self.score(np.zeros((1, manifest.size, manifest.size), np.uint8))
        except (KeyError, ValueError) as error:
            raise mismatch from error
        if scores.members.shape != (1, len(manifest.members), len(manifest.classes)):
            raise mismatch
