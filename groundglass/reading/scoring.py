"""Stream a series through the lung finder and a classifier. Only small summaries are kept."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.crop import Box, box_for, prepare
from groundglass.imaging.studies import Series, Skipped, Slice
from groundglass.models.classifier import Classifier
from groundglass.pools import in_order
from groundglass.reading.evidence import Evidence, evidence_of
from groundglass.reading.lungs import LungFinder, Lungs

Watch = Callable[[int, int, Grey], None]
"""Told each slice as it is read: its index, the length of its series, and its picture. Raising stops the reading."""


@dataclass(frozen=True)
class Score:
    box: Box
    probabilities: Array
    members: Array
    """Members × classes."""
    evidence: Evidence
    activation: Array | None


@dataclass(frozen=True)
class Seen:
    """A decoded slice. Above the apex and below the base it has no score."""

    slice: Slice
    shape: tuple[int, ...]
    lung_share: float
    chest: bool
    score: Score | None


@dataclass(frozen=True)
class Scorer:
    finder: LungFinder
    classifier: Classifier
    pool: Executor
    threads: int
    batch: int

    def series(self, series: Series, watch: Watch | None) -> tuple[list[Seen], list[Skipped]]:
        """Raises a refusal if no slice shows a chest with lung in it."""
        seen: list[Seen] = []
        refused: list[tuple[Slice, Refusal]] = []
        long = len(series.slices) >= (self.classifier.manifest.bfloat16_finder_from or np.inf)
        see = partial(self._see, self.finder.quick if long else self.finder, series.oriented)
        batches = (series.slices[start : start + self.batch] for start in range(0, len(series.slices), self.batch))
        for batch, future in in_order(self.pool, see, batches, 2 * self.threads):
            for item, outcome in zip(batch, future.result(), strict=True):
                if isinstance(outcome, Refusal):
                    refused.append((item, outcome))
                    continue
                seen.append(outcome[0])
                if watch:
                    watch(len(seen) - 1, len(series.slices), outcome[1])
        if not any(item.chest for item in seen):
            raise refused[0][1] if len(refused) >= len(seen) else Refusal(Reason.NO_LUNG)
        _trim(seen)
        _score_dense_slices(seen, self.finder, self.classifier)
        return seen, [Skipped.refused(item.file, refusal) for item, refusal in refused]

    def _see(self, finder: LungFinder, oriented: bool, batch: Sequence[Slice]) -> list[tuple[Seen, Grey] | Refusal]:
        """One thread takes a batch from bytes to scores, so that one decodes while another runs a network."""
        greys: dict[int, Grey] = {}
        outcomes: dict[int, tuple[Seen, Grey] | Refusal] = {}
        for i, item in enumerate(batch):
            try:
                greys[i] = item.load()
            except Refusal as refusal:
                # A fresh one, since the traceback would keep the file's bytes alive.
                outcomes[i] = Refusal(refusal.reason, refusal.message)
        found = dict(zip(greys, finder.find(list(greys.values())), strict=True)) if greys else {}
        faults = {i: lungs.objection(greys[i], oriented) for i, lungs in found.items()}
        outcomes |= {i: Refusal(fault) for i, fault in faults.items() if fault and fault is not Reason.NO_LUNG}
        wanted = {i: (greys[i], lungs, lungs.crop) for i, lungs in found.items() if lungs.present and i not in outcomes}
        scores = dict(zip(wanted, _score(list(wanted.values()), self.classifier), strict=True))
        for i in found.keys() - outcomes.keys():
            outcomes[i] = Seen(batch[i], greys[i].shape, found[i].share, not faults[i], scores.get(i)), greys[i]
        return [outcomes[i] for i in range(len(batch))]


def _score(inputs: Sequence[tuple[Grey, Lungs, Box]], classifier: Classifier) -> list[Score]:
    if not inputs:
        return []
    boxes = [box_for(classifier.manifest.crop, grey, crop) for grey, _, crop in inputs]
    images = [prepare(grey, box, classifier.manifest.size) for (grey, _, _), box in zip(inputs, boxes, strict=True)]
    scores = classifier.score(np.stack(images))
    scored = []
    for i, ((grey, lungs, _), box) in enumerate(zip(inputs, boxes, strict=True)):
        maps, cover = (lungs.outlines, lungs.frame) if scores.outlines is None else (scores.outlines[i], box)
        activation = None if scores.activation is None else scores.activation[i]
        evidence = evidence_of(maps, cover, grey.shape[1])
        scored.append(Score(box, scores.probabilities[i], scores.members[i], evidence, activation))
    return scored


def _trim(seen: list[Seen]) -> None:
    """The lungs end where the guard last sees a chest, so that a sinus or the bowel does not stretch them."""
    chest = [i for i, item in enumerate(seen) if item.chest]
    for outward in (range(chest[0] - 1, -1, -1), range(chest[-1] + 1, len(seen))):
        attached = True
        for i in outward:
            attached = attached and seen[i].score is not None
            if not attached:
                seen[i] = replace(seen[i], score=None)


def _score_dense_slices(seen: list[Seen], finder: LungFinder, classifier: Classifier) -> None:
    """A slice between apex and base counts even if no lung was found in it; it takes the crop of the one above."""
    scored = [i for i, item in enumerate(seen) if item.score]
    for i in range(scored[0] + 1, scored[-1]):
        above = seen[i - 1]
        if above.score and not seen[i].score:
            grey = seen[i].slice.load()
            crop = above.score.box if above.shape == grey.shape else Box.whole(grey)
            seen[i] = replace(seen[i], score=_score([(grey, finder.find([grey])[0], crop)], classifier)[0])
