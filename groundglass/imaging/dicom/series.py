"""Lay a stack's frames out as a volume, and rank a study's series for reading."""

from collections import Counter, defaultdict
from functools import partial

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal
from groundglass.imaging.dicom.frames import Frame
from groundglass.imaging.dicom.images import Image, Label
from groundglass.imaging.geometry import Grid, Vector
from groundglass.imaging.studies import Series, Skipped
from groundglass.imaging.volume import Slice, Volume

SAME_PLACE_MM = 0.01


def series_of(label: Label, frames: list[Frame], refused: list[Image]) -> Series:
    """Of the frames at one place, the first acquired is kept. A refused image that says where it lies is a slice too,
    which refuses to be decoded; one that does not is counted as unread."""
    frames = sorted(frames, key=lambda frame: frame.order)
    normals = Counter(frame.view.normal for frame in frames if frame.view.normal and frame.corner)
    normal = normals.most_common(1)[0][0] if normals else None
    # Some anonymisers give every image the same position; those are not copies of one slice.
    if len({_along(normal, frame.corner) for frame in frames}) == 1 and len({frame.order[1:3] for frame in frames}) > 1:
        normal = None
    kept: dict[object, tuple[Slice, Vector | None]] = {}
    skipped, unread = [], 0
    for frame in frames:
        file, position = frame.pixels.file, _along(normal, frame.corner)
        place = (frame.order, frame.instance or file.path) if position is None else round(position / SAME_PLACE_MM)
        if place in kept:
            skipped.append(Skipped(file.name, "duplicate", "Another image of the same place was read."))
        else:
            kept[place] = Slice(file.name, position, frame.hounsfield, frame.view.pixel_area, frame), frame.corner
    for image in refused:
        refusal, position = image.refusal or Refusal(Reason.DAMAGED), _along(normal, image.corner)
        if position is None or (place := round(position / SAME_PLACE_MM)) in kept:
            skipped.append(Skipped.refused(image.file.name, refusal))
            unread += position is None
        else:
            kept[place] = Slice(image.file.name, position, partial(_refuse, refusal)), image.corner
    slices, corners = zip(*sorted(kept.values(), key=lambda pair: -(pair[0].position or 0)), strict=True)
    view = frames[0].view
    grid = Grid.through(corners, view) if normal and view.spacing else Grid.unplaced(len(slices), view)
    volume = Volume(slices, all(frame.view.normal for frame in frames), grid)
    return Series(volume, label.uid, label.number, label.description, tuple(dict.fromkeys(skipped)), unread)


def ranked(labelled: list[tuple[Label, Series]]) -> tuple[Series, ...]:
    """Best first: slices before projections, the chest before other parts, long before short, thin before thick."""
    whole = {id(series): [item for item in series.volume.slices if item.frame] for _, series in labelled}
    most = max(map(len, whole.values()), default=0)

    def length(series: Series) -> float:
        return (whole[id(series)][0].position or 0) - (whole[id(series)][-1].position or 0)

    def tier(label: Label, series: Series) -> tuple[bool, bool, bool]:
        # A few key images must not beat the scan that they were taken from, whatever they are called.
        return label.projection, len(whole[id(series)]) < min(10, most), label.region < 0

    longest: dict[tuple[bool, ...], float] = defaultdict(float)
    for label, series in labelled:
        longest[tier(label, series)] = max(longest[tier(label, series)], length(series))

    def rank(pair: tuple[Label, Series]) -> tuple[object, ...]:
        label, series = pair
        short = length(series) < min(200, 0.85 * longest[tier(*pair)])
        return tier(*pair), short, -label.region, -len(whole[id(series)]), label.number or 0, label.uid

    return tuple(series for _, series in sorted(labelled, key=rank))


def _along(normal: Vector | None, corner: Vector | None) -> float | None:
    return normal[0] * corner[0] + normal[1] * corner[1] + normal[2] * corner[2] if normal and corner else None


def _refuse(refusal: Refusal) -> Array:
    raise refusal.bare()
