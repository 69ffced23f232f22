"""Stack one study's frames into series, and rank the series for reading."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from groundglass.imaging.dicom.frames import Frame, number
from groundglass.imaging.studies import Series, Skipped
from groundglass.imaging.volume import Slice, Volume

SAME_PLACE_MM = 0.01
PROJECTION = re.compile(r"(?<![A-Z])(MIP|MINIP|VRT)(?![A-Z])")
CHEST = re.compile(r"CHEST|THORA|TORAX|LUNG|PULM|POUMON|HRCT")
ELSEWHERE = re.compile(r"ABD|PELV|HEAD|BRAIN|NECK|SPINE|CARDI|HEART|CORONARY")


@dataclass(frozen=True)
class Label:
    """What a header says about its series."""

    uid: str
    number: int | None
    description: str
    projection: bool
    region: int
    """1 if the header says chest, -1 if it says somewhere else."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Label":
        description, series_number = str(dataset.get("SeriesDescription") or ""), number(dataset, "SeriesNumber")
        texts = (description.upper(), str(dataset.get("BodyPartExamined", "")).upper())
        regions = [1 if CHEST.search(text) else -1 if ELSEWHERE.search(text) else 0 for text in texts]
        return cls(
            str(dataset.get("SeriesInstanceUID") or ""),
            None if series_number is None else int(series_number),
            description,
            projection=bool(PROJECTION.search(texts[0])),
            region=regions[0] or regions[1],
        )


def rank_series(frames: list[tuple[Label, Frame]]) -> tuple[Series, ...]:
    """Best first: slices before projections, the chest before other parts, long before short, thin before thick."""
    stacks = defaultdict(list)
    for label, frame in sorted(frames, key=lambda pair: pair[1].order):
        shape = sorted((frame.pixels.options["rows"], frame.pixels.options["columns"]))
        stacks[label.uid, label.number, *shape, bool(frame.plane and frame.corner)].append((label, frame))
    labelled = [(stack[0][0], _stack(stack[0][0], [frame for _, frame in stack])) for stack in stacks.values()]

    def tier(label: Label, series: Series) -> tuple[bool, bool, bool]:
        # A few key images must not beat the scan that they were taken from, whatever they are called.
        return label.projection, len(series.volume.slices) < min(10, most), label.region < 0

    most = max((len(series.volume.slices) for _, series in labelled), default=0)
    longest: dict[tuple[bool, ...], float] = defaultdict(float)
    for label, series in labelled:
        longest[tier(label, series)] = max(longest[tier(label, series)], _length(series))

    def rank(pair: tuple[Label, Series]) -> tuple[object, ...]:
        label, series = pair
        short = _length(series) < min(200, 0.85 * longest[tier(*pair)])
        return tier(*pair), short, -label.region, -len(series.volume.slices), label.number or 0, label.uid

    return tuple(series for _, series in sorted(labelled, key=rank))


def _stack(label: Label, frames: list[Frame]) -> Series:
    """`frames` come in acquisition order, and the first at each place is kept."""
    normals = Counter(frame.plane.normal for frame in frames if frame.plane and frame.corner)
    normal = normals.most_common(1)[0][0] if normals else None
    positions = [float(np.dot(normal, frame.corner)) if normal and frame.corner else None for frame in frames]
    # Some anonymisers give every image the same position; those are not copies of one slice.
    if len(set(positions)) == 1 and len({frame.order[1:3] for frame in frames}) > 1:
        positions = [None] * len(frames)
    kept: dict[object, Slice] = {}
    skipped = []
    for frame, position in zip(frames, positions, strict=True):
        file = frame.pixels.file
        unplaced = (frame.order, frame.instance or file.path)
        place = unplaced if position is None else round(position / SAME_PLACE_MM)
        if place in kept:
            skipped.append(Skipped(file.name, "duplicate", "Another image of the same place was read."))
        else:
            kept[place] = Slice(file.name, position, frame.hounsfield, frame.pixel_area, frame)
    slices = tuple(sorted(kept.values(), key=lambda item: -(item.position or 0)))
    oriented = all(frame.plane for frame in frames)
    return Series(Volume(slices, oriented), label.uid, label.number, label.description, tuple(dict.fromkeys(skipped)))


def _length(series: Series) -> float:
    return (series.volume.slices[0].position or 0) - (series.volume.slices[-1].position or 0)
