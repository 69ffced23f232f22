"""Stream a volume's slabs through the lung finder and a classifier. Only small summaries are kept."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.crop import Box, box_for, prepare
from groundglass.imaging.volume import Slice, Volume
from groundglass.models import consensus
from groundglass.models.classifier import Classifier
from groundglass.pools import in_order
from groundglass.reading import cleaning, slabs, upright
from groundglass.reading.lungs import LungFinder, Lungs
from groundglass.reading.masks import LUNG, Masks

TRACE = 0.001
"""A slab with this share of lung is scored, though it could not be read alone: the tip of an apex or a base."""
Watch = Callable[[int, int], None]
"""Told of each slab as it is read: its last slice's index, and the length of its series. Raising stops the reading."""


@dataclass(frozen=True)
class Score:
    box: Box
    """What the classifier saw."""
    probabilities: Array
    members: Array
    """Members × classes."""
    logit: float
    """The positive class's, before calibration where the network gives it."""
    masks: Masks
    activation: Array | None


@dataclass(frozen=True)
class SlabResult:
    """Above the apex and below the base a slab has no score."""

    slices: tuple[Slice, ...]
    shape: tuple[int, ...]
    lung_share: float
    chest: bool
    """Whether it could be read alone."""
    score: Score | None


@dataclass(frozen=True)
class Scan:
    """A scored volume."""

    slabs: Sequence[SlabResult]
    oriented: bool = False
    refused: Sequence[tuple[Slice, Refusal]] = ()
    turns: int = 0
    """Quarter turns by which the slices were brought upright."""

    @property
    def slices(self) -> list[Slice]:
        return [item for slab in self.slabs for item in slab.slices]


@dataclass(frozen=True)
class Scorer:
    finder: LungFinder
    classifier: Classifier
    pool: Executor
    threads: int
    batch: int

    def scan(self, volume: Volume, watch: Watch | None = None) -> Scan:
        """Raises a refusal if no slab shows a chest with lung in it."""
        turns = upright.turns_of(volume, self.finder)
        volume = upright.turned_back(volume, turns)
        laid = slabs.lay_out(volume.slices, self.classifier.manifest.slab_mm, self._has_lung)
        batches = (laid[start : start + self.batch] for start in range(0, len(laid), self.batch))
        work = partial(self._read_batch, volume.oriented)
        results: list[SlabResult] = []
        refused: list[tuple[Slice, Refusal]] = []
        done = 0
        for _, future in in_order(self.pool, work, batches, 2 * self.threads):
            for slab, outcome in future.result():
                refused += slab.refused
                if isinstance(outcome, Refusal):
                    refused += [(item, outcome) for item in slab.slices]
                    continue
                results.append(outcome)
                done += len(slab.slices)
                if watch:
                    watch(done - 1, len(volume.slices))
        if not any(result.chest for result in results):
            raise refused[0][1] if len(refused) >= len(results) else Refusal(Reason.NO_LUNG)
        return Scan(self._with_dense_slabs(_cleaned(_trimmed(results))), volume.oriented, refused, turns)

    def _has_lung(self, item: Slice) -> bool:
        grey = slabs.load([item]).grey
        return grey is not None and self.finder.find([grey])[0].present

    def _read_batch(
        self, oriented: bool, batch: Sequence[Sequence[Slice]]
    ) -> list[tuple[slabs.Slab, SlabResult | Refusal]]:
        """One thread takes a batch from bytes to scores, so that one decodes while another runs a network."""
        loaded = [slabs.load(slices) for slices in batch]
        greys = {i: slab.grey for i, slab in enumerate(loaded) if slab.grey is not None}
        found = dict(zip(greys, self.finder.find(list(greys.values())), strict=True))
        faults = {i: lungs.objection(greys[i], oriented) for i, lungs in found.items()}
        usable = {i: lungs for i, lungs in found.items() if faults[i] in (None, Reason.NO_LUNG)}
        wanted = {i: (greys[i], lungs, lungs.crop) for i, lungs in usable.items() if lungs.share > TRACE}
        scores = dict(zip(wanted, self._score(list(wanted.values())), strict=True))

        def outcome(i: int) -> SlabResult | Refusal:
            if i not in usable:
                return Refusal(faults.get(i) or Reason.DAMAGED)
            return SlabResult(loaded[i].slices, greys[i].shape, found[i].share, not faults[i], scores.get(i))

        return [(slab, outcome(i)) for i, slab in enumerate(loaded)]

    def _score(self, inputs: Sequence[tuple[Grey, Lungs, Box]]) -> list[Score]:
        if not inputs:
            return []
        manifest = self.classifier.manifest
        boxes = [box_for(manifest.crop, grey, crop) for grey, _, crop in inputs]
        images = [prepare(grey, box, manifest.size) for (grey, _, _), box in zip(inputs, boxes, strict=True)]
        scores = self.classifier.score(np.stack(images))
        calibrated = consensus.log_odds(scores.probabilities, manifest.positive_index)
        logits, scored = calibrated if scores.logits is None else scores.logits.ravel(), []
        for i, ((grey, lungs, _), box) in enumerate(zip(inputs, boxes, strict=True)):
            maps, cover = (lungs.masks, lungs.frame) if scores.masks is None else (scores.masks[i], box)
            activation = None if scores.activation is None else scores.activation[i]
            masks = Masks.from_maps(maps, cover, grey)
            scored.append(Score(box, scores.probabilities[i], scores.members[i], float(logits[i]), masks, activation))
        return scored

    def _with_dense_slabs(self, results: list[SlabResult]) -> list[SlabResult]:
        """A slab between apex and base counts even if no lung was found in it; it takes the crop of the one above."""
        scored, filled = [i for i, result in enumerate(results) if result.score], list(results)
        for i in range(scored[0] + 1, scored[-1]):
            above, result = filled[i - 1], filled[i]
            if above.score and not result.score and (grey := slabs.load(result.slices).grey) is not None:
                crop = above.score.box if above.shape == grey.shape else Box.whole(grey)
                filled[i] = replace(result, score=self._score([(grey, self.finder.find([grey])[0], crop)])[0])
        return filled


def _trimmed(results: list[SlabResult]) -> list[SlabResult]:
    """Past the last slab that the finder calls a chest, a lung only narrows. What widens is stomach or bowel."""

    def end(place: int, step: int) -> int:
        while 0 <= place + step < len(results):
            beyond = results[place + step]
            if not beyond.score or beyond.lung_share > results[place].lung_share:
                break
            place += step
        return place

    chest = [i for i, result in enumerate(results) if result.chest]
    top, bottom = end(chest[0], -1), end(chest[-1], 1)
    return [result if top <= i <= bottom else replace(result, score=None) for i, result in enumerate(results)]


def _cleaned(results: list[SlabResult]) -> list[SlabResult]:
    """Without what is not joined to the lungs in 3D. A slab that is left with no lung loses its score."""
    side = cleaning.SIDE
    lungs = [r.score.masks.on_grid(side, LUNG) if r.score else np.zeros((side, side), np.uint8) for r in results]
    if not np.any(lungs):
        return results
    cleaned = []
    for result, lung, kept in zip(results, lungs, cleaning.true_lung(np.stack(lungs)), strict=True):
        score = result.score if np.any(lung & kept) else None
        if score and np.any(lung > kept):
            score = replace(score, masks=score.masks.within(kept))
        cleaned.append(replace(result, score=score))
    return cleaned
