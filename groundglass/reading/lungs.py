"""Find the lungs in a slice, and prepare it as a model's manifest asks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.errors import Reason
from groundglass.imaging.crop import Box, frame_of, lung_box, prepare
from groundglass.models.manifest import PICTURE_KINDS, FinderManifest
from groundglass.models.runtime import Runtime
from groundglass.models.store import StoredModel

BLACK_GREY = 4
SOLID_BLACK = 0.6
LEAST_CONTRAST = 85
"""Grey levels from air to chest wall: about 150 in a lung window, and 60 over the whole Hounsfield range."""


@dataclass(frozen=True)
class Lungs:
    """What the lung finder saw in one slice."""

    frame: Box
    outlines: Array
    """Rows × columns × (lung, opacity) probabilities, over `frame`."""
    kinds: Array
    """The probability of each of PICTURE_KINDS."""
    share: float
    """How much of the frame is lung."""
    present: bool
    least_chest: float

    def objection(self, grey: Grey, oriented: bool) -> Reason | None:
        """Why the slice cannot be read alone. A header vouches for the plane and the window; a picture is judged."""
        kinds = dict(zip(PICTURE_KINDS, self.kinds, strict=True))
        chest = kinds.pop("chest")
        if oriented:
            chest += kinds[Reason.NOT_AXIAL] + kinds[Reason.WRONG_WINDOW]
            return None if self.present and chest >= self.least_chest else Reason.NO_LUNG
        if chest < self.least_chest:
            return Reason(max(kinds, key=kinds.__getitem__))
        if not self.present:
            return Reason.NO_LUNG
        return None if self._in_lung_window(grey) else Reason.WRONG_WINDOW

    def _in_lung_window(self, grey: Grey) -> bool:
        """Measured, since the network alone lets some solid black or washed-out lungs through."""
        image, lung = prepare(grey, self.frame, 4 * len(self.outlines))[::4, ::4], self.outlines[..., 0] > 0.5
        wall = (cv2.dilate(lung.view(np.uint8), np.ones((9, 9), np.uint8)) > 0) & ~lung
        contrast = np.percentile(image[wall], 75) - np.percentile(image[lung], 10) if wall.any() else 0
        return bool(np.mean(image[lung] < BLACK_GREY) < SOLID_BLACK and contrast >= LEAST_CONTRAST)

    @property
    def crop(self) -> Box:
        return lung_box(self.outlines[..., 0], self.frame)


class LungFinder:
    def __init__(self, stored: StoredModel[FinderManifest], runtime: Runtime) -> None:
        self._stored, self._runtime = stored, runtime
        self.manifest = manifest = stored.manifest
        path = stored.folder / manifest.network
        self._network = runtime.load(path, manifest.files[manifest.network], manifest.bfloat16)
        self.find([np.zeros((manifest.size, manifest.size), np.uint8)])

    @cached_property
    def quick(self) -> "LungFinder":
        """In bfloat16. That can move a crop by a pixel, which shows in one slice's probability but not in a study's."""
        if not self._runtime.has_bfloat16:
            return self
        return LungFinder(self._stored.with_bfloat16(True), self._runtime)

    def find(self, greys: Sequence[Grey]) -> list[Lungs]:
        frames = [frame_of(grey) for grey in greys]
        images = [prepare(grey, frame, self.manifest.size) for grey, frame in zip(greys, frames, strict=True)]
        outputs = self._network(np.stack(images))
        found = []
        for frame, outlines, kinds in zip(frames, outputs["outlines"], outputs["kind"], strict=True):
            share = float(np.mean(outlines[..., 0] > 0.5))
            found.append(
                Lungs(frame, outlines, kinds, share, share >= self.manifest.least_lung, self.manifest.least_chest)
            )
        return found
