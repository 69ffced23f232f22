"""Training slices held in memory with their masks, and the sources that they are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, lung_box, resize
from training.datasets import load_set
from training.default.fitting import UNKNOWN
from training.samples import Sample

SHARES = {
    "sars-cov-2": 0.27,
    "ucsd": 0.21,
    "medseg-volumes": 0.14,
    "medseg-slices": 0.07,
    "coronacases": 0.08,
    "iq-oth-nccd": 0.16,
    "tcia-volumes": 0.07,
}
"""How often each source is drawn. mosmed is absent: it is the unseen site."""
VOLUME_SOURCES = ("medseg-volumes", "coronacases", "tcia-volumes")


@dataclass(frozen=True)
class Example:
    """Masks have the image's shape and hold 1, 0 or UNKNOWN."""

    sample: Sample
    grey: Grey
    lung: Array
    opacity: Array
    covid: bool | None
    """None where the slice's label is not to be learned from."""

    @property
    def box(self) -> Box:
        return lung_box(self.lung > 0, Box.whole(self.grey))

    @property
    def lung_share(self) -> float:
        return float(np.mean(self.lung > 0))

    def cut(self, box: Box) -> "Example":
        return replace(self, grey=box.cut(self.grey), lung=box.cut(self.lung), opacity=box.cut(self.opacity))

    def shrunk(self, side: int) -> "Example":
        scale = side / max(self.grey.shape)
        if scale >= 1:
            return self
        height, width = (round(length * scale) for length in self.grey.shape)
        lung, opacity = (resize_mask(mask, width, height) for mask in (self.lung, self.opacity))
        return replace(self, grey=resize(self.grey, width, height), lung=lung, opacity=opacity)


class Pool:
    """Draws examples so that each source keeps its share, whatever its size."""

    def __init__(self, examples: Sequence[Example], shares: dict[str, float] = SHARES) -> None:
        self.examples = examples
        sources = np.array([example.sample.source for example in examples])
        weights = np.zeros(len(examples))
        for source in set(sources):
            weights[sources == source] = shares[source] / np.sum(sources == source)
        self._cumulative = np.cumsum(weights / weights.sum())

    def draw(self, rng: np.random.Generator) -> Example:
        return self.examples[int(np.searchsorted(self._cumulative[:-1], rng.random()))]


def split_of(data: Path, split: str) -> list[Sample]:
    return [sample for source in SHARES for sample in load_set(data / source) if sample.split == split]


def has_clear_lungs(sample: Sample) -> bool:
    """Scanned before 2019 for nodules, so taken to show no infection though no mask says so."""
    return sample.source == "tcia-volumes" or sample.finding in ("normal", "benign")


def load_example(sample: Sample) -> Example:
    grey = sample.grey()
    lung, opacity = (read_mask(path, grey) for path in (sample.lung_mask, sample.opacity_mask))
    if has_clear_lungs(sample):
        opacity[:] = 0
    lung[opacity > 0] = 1
    return Example(sample, grey, lung, opacity, sample.label == "covid")


def read_mask(path: Path | None, grey: Grey) -> Array:
    if path is None:
        return np.full(grey.shape, UNKNOWN, np.int8)
    with Image.open(path) as mask:
        return (np.asarray(mask.convert("L")) > 127).astype(np.int8)


def resize_mask(mask: Array, width: int, height: int) -> Array:
    return np.rint(soft_mask(mask, width, height)).astype(np.int8)


def soft_mask(mask: Array, width: int, height: int) -> Array:
    """The share of each new pixel that the mask covers, or UNKNOWN where most of it is unlabelled."""
    covered, unknown = (resize((part).astype(np.float32), width, height) for part in (mask > 0, mask < 0))
    return np.where(unknown > 0.5, np.float32(UNKNOWN), covered)
