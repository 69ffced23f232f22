"""Find the lungs in a slice, and tell whether it is an axial chest CT and which way up."""

from collections.abc import Sequence
from dataclasses import dataclass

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
LEAST_CONTRAST = 95
"""Grey levels from air to chest wall: about 150 in a lung window, and 60 over the whole Hounsfield range."""
DARKEST_WALL = 175
"""The chest wall's grey level is 190 or more in the lung windows in use, and 160 in one of −200/2000."""


@dataclass(frozen=True)
class Lungs:
    """What the lung finder saw in one slice."""

    frame: Box
    masks: Array
    """Rows × columns × (lung, opacity) probabilities, over `frame`."""
    kinds: Array
    """The probability of each of PICTURE_KINDS."""
    turns: Array
    """The probability that the picture lies 0 to 3 quarter turns anticlockwise from upright."""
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
        image, lung = prepare(grey, self.frame, 4 * len(self.masks))[::4, ::4], self.masks[..., 0] > 0.5
        wall = (cv2.dilate(lung.view(np.uint8), np.ones((9, 9), np.uint8)) > 0) & ~lung
        tissue, air = np.percentile(image[wall], 75) if wall.any() else 0, np.percentile(image[lung], 10)
        bright = tissue >= max(DARKEST_WALL, air + LEAST_CONTRAST)
        return bool(bright and np.mean(image[lung] < BLACK_GREY) < SOLID_BLACK)

    @property
    def crop(self) -> Box:
        return lung_box(self.masks[..., 0], self.frame)


class LungFinder:
    def __init__(self, stored: StoredModel[FinderManifest], runtime: Runtime) -> None:
        self.manifest = manifest = stored.manifest
        path = stored.folder / manifest.network
        self._network = runtime.load(path, manifest.files[manifest.network], manifest.bfloat16)
        self.find([np.zeros((manifest.size, manifest.size), np.uint8)])

    def find(self, greys: Sequence[Grey]) -> list[Lungs]:
        if not greys:
            return []
        frames = [frame_of(grey) for grey in greys]
        images = [prepare(grey, frame, self.manifest.size) for grey, frame in zip(greys, frames, strict=True)]
        outputs = self._network(np.stack(images))
        # A format 1 finder cannot tell.
        all_turns = outputs.get("turns", np.eye(4)[[0] * len(greys)])
        found = []
        for frame, masks, kinds, turns in zip(frames, outputs["outlines"], outputs["kind"], all_turns, strict=True):
            share = float(np.mean(masks[..., 0] > 0.5))
            present = share >= self.manifest.least_lung
            found.append(Lungs(frame, masks, kinds, turns, share, present, self.manifest.least_chest))
        return found
