"""Training images held in memory with their masks, and the sampler that draws them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, lung_box, resize
from groundglass.imaging.volume import Volume
from groundglass.imaging.volume_files import read_mask
from groundglass.reading import slabs
from groundglass.reading.masks import LUNG, OPACITY
from training.data.datasets import PICTURES
from training.data.labels import POSITIVE
from training.data.samples import Sample, opened, series_of

UNKNOWN = -1
"""A target that nobody labelled; it adds nothing to the loss."""
LARGEST_SIDE = 512
Rng = np.random.Generator


@dataclass(frozen=True)
class Example:
    sample: Sample
    grey: Grey
    masks: Array
    """Rows × columns × (lung, opacity, opacity typical of COVID-19), as int8: 1, 0 or UNKNOWN."""
    covid: bool | None
    """None where the label is not to be learned from."""
    scan: str = ""
    """Shared by the examples that form one volume, in order."""
    weight: float = 1
    """How often it is drawn, against the others of its source."""

    @property
    def lung(self) -> Array:
        return self.masks[..., LUNG]

    @property
    def opacity(self) -> Array:
        return self.masks[..., OPACITY]

    @property
    def typical(self) -> Array:
        """Where a network that labelled it does not say what is typical, all opacity is."""
        return self.masks[..., -1]

    @property
    def box(self) -> Box:
        return lung_box(self.lung > 0, Box.whole(self.grey))

    @property
    def lung_share(self) -> float:
        return np.count_nonzero(self.lung > 0) / self.grey.size

    def cut(self, box: Box) -> "Example":
        return replace(self, grey=box.cut(self.grey), masks=box.cut(self.masks))

    def shrunk(self, side: int) -> "Example":
        scale = side / max(self.grey.shape)
        if scale >= 1:
            return self
        height, width = (round(length * scale) for length in self.grey.shape)
        masks = np.rint(soft_masks(self.masks, width, height)).astype(np.int8)
        return replace(self, grey=resize(self.grey, width, height), masks=masks)

    def marked(self, where: Array, layers: slice | int, value: int) -> "Example":
        masks = self.masks.copy()
        masks[where, layers] = value
        return replace(self, masks=masks)


class Sampler:
    """Draws examples so that each source keeps its share, whatever its size."""

    def __init__(self, examples: Sequence[Example], shares: Mapping[str, float]) -> None:
        self.examples = [example for example in examples if example.sample.source in shares]
        totals = Counter[str]()
        for example in self.examples:
            totals[example.sample.source] += example.weight  # type: ignore[assignment]
        weights = np.array([shares[e.sample.source] * e.weight / totals[e.sample.source] for e in self.examples])
        self._cumulative = np.cumsum(weights / weights.sum())

    def draw(self, rng: Rng) -> Example:
        return self.examples[int(np.searchsorted(self._cumulative[:-1], rng.random()))]


def examples_of(sample: Sample, slab_mm: float | None) -> list[Example]:
    """A slice as it is. A study as slabs, and where those are averages, half as many thin and thick slices too."""
    with opened([sample]) as studies:
        volume = series_of(studies[0])[0].volume
        lung, opacity = (masks_at(path, volume) if path else None for path in (sample.lung_mask, sample.opacity_mask))
        places = {id(item): place for place, item in enumerate(volume.slices)}
        laid = slabs.lay_out(volume.slices, slab_mm, has_lung=lambda _: True)
        thin = [slab[-1:] for slab in laid[::2] if len(slab) > 1]
        thick = [upper + lower for upper, lower in zip(laid[::2], laid[1::2], strict=False) if len(upper) > 1]
        scan, examples = sample.scan if len(places) == 1 else str(sample.path), []
        for name, group in ((scan, laid), (f"{scan} thin", thin), (f"{scan} thick", thick)):
            for slices in group:
                if (grey := slabs.load(slices).grey) is not None:
                    own = [places[id(item)] for item in slices]
                    layers = [_joined(masks, own, grey) for masks in (lung, opacity, opacity)]
                    layers[LUNG][layers[OPACITY] > 0] = 1
                    example = Example(sample, grey, np.dstack(layers), sample.label == POSITIVE, name)
                    examples.append(example.shrunk(LARGEST_SIDE))
        return examples


def soft_masks(masks: Array, width: int, height: int) -> Array:
    """The share of each new pixel that a mask covers, or UNKNOWN where most of it is unlabelled."""
    covered, unknown = (resize(part.astype(np.float32), width, height) for part in (masks > 0, masks < 0))
    return np.where(unknown > 0.5, np.float32(UNKNOWN), covered)


def grown(mask: Array, width: int) -> Array:
    return cv2.dilate(mask.astype(np.uint8), np.ones((width, width), np.uint8)) > 0


def masks_at(path: Path, volume: Volume) -> Array:
    """Slices × rows × columns of truth, from a picture for one slice or from a volume file for a study."""
    if path.suffix.lower() not in PICTURES:
        return read_mask(path, volume) > 0
    with Image.open(path) as mask:
        return np.asarray(mask.convert("L"))[None] > 127


def _joined(masks: Array | None, places: list[int], grey: Grey) -> Array:
    """Where a slab's slices are evenly split, the border runs midway between theirs."""
    if masks is None:
        return np.full(grey.shape, UNKNOWN, np.int8)
    mean = masks[places].mean(axis=0, dtype=np.float32)
    return ((cv2.GaussianBlur(mean, (0, 0), 2) if len(places) > 1 else mean) + mean > 1).astype(np.int8)
