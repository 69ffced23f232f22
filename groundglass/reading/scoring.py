"""Stream a series through the lung finder and a classifier. Only small summaries are kept."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.crop import Box, prepare
from groundglass.imaging.studies import Series, Skipped, Slice
from groundglass.models.classifier import Classifier
from groundglass.reading.evidence import Evidence, evidence_of
from groundglass.reading.lungs import LungFinder, Lungs

BATCH = 8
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


def score_series(
    series: Series, finder: LungFinder, classifier: Classifier, decoders: Executor, watch: Watch | None
) -> tuple[list[Seen], list[Skipped]]:
    """Raises a refusal if no slice shows a chest with lung in it."""
    seen: list[Seen] = []
    refused: list[tuple[Slice, Refusal]] = []
    for batch in _decoded(series.slices, decoders, refused):
        slices, greys = zip(*batch, strict=True)
        found = finder.find(greys)
        faults = [lungs.objection(grey, series.oriented) for grey, lungs in zip(greys, found, strict=True)]
        wanted = [i for i, lungs in enumerate(found) if lungs.present and faults[i] in (None, Reason.NO_LUNG)]
        inputs = [(greys[i], found[i], found[i].crop) for i in wanted]
        scores = dict(zip(wanted, _score(inputs, classifier), strict=True))
        for i, (item, lungs, fault) in enumerate(zip(slices, found, faults, strict=True)):
            if fault and fault is not Reason.NO_LUNG:
                refused.append((item, Refusal(fault)))
            else:
                seen.append(Seen(item, greys[i].shape, lungs.share, fault is None, scores.get(i)))
                if watch:
                    watch(len(seen) - 1, len(series.slices), greys[i])
    if not any(item.chest for item in seen):
        raise refused[0][1] if len(refused) >= len(seen) else Refusal(Reason.NO_LUNG)
    _trim(seen)
    _score_dense_slices(seen, finder, classifier)
    return seen, [Skipped.refused(item.file, refusal) for item, refusal in refused]


def _decoded(
    slices: Sequence[Slice], decoders: Executor, refused: list[tuple[Slice, Refusal]]
) -> Iterator[list[tuple[Slice, Grey]]]:
    """The next batch decodes while the caller works on this one."""
    ahead = [decoders.submit(item.load) for item in slices[:BATCH]]
    for start in range(0, len(slices), BATCH):
        current, ahead = ahead, [decoders.submit(item.load) for item in slices[start + BATCH : start + 2 * BATCH]]
        batch = []
        for item, future in zip(slices[start : start + BATCH], current, strict=True):
            try:
                batch.append((item, future.result()))
            except Refusal as refusal:
                refused.append((item, refusal))
        if batch:
            yield batch


def _score(inputs: Sequence[tuple[Grey, Lungs, Box]], classifier: Classifier) -> list[Score]:
    if not inputs:
        return []
    boxes = [crop if classifier.manifest.crop == "lungs" else Box.whole(grey) for grey, _, crop in inputs]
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
