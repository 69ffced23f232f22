"""Which images are one series, and which series one study.

UIDs settle it where they can. Where an anonymiser has removed them, or has given each slice its own, images go together
only if patient, protocol and geometry agree and their positions form one stack.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.dicom.images import Image
from groundglass.imaging.geometry import normal_of

FEWEST = 3
"""Any two images lie on a line, so fewer than this prove nothing by their positions."""
WIDEST_STEP = 4.5
"""In the stack's shortest steps. Past this, what follows may be another scan."""
TOLERANCES = (*[0.001] * 2, *[0.01] * 6, *[0.5] * 2)
"""For the numbers of `_geometry`."""


@dataclass(frozen=True)
class Stack:
    """The images of one series."""

    images: list[Image]
    ambiguous: bool = False
    """They may be of several scans, and cannot be told apart."""

    @property
    def rejoined(self) -> bool:
        return not self.ambiguous and len({(image.study_uid, image.label.uid) for image in self.images}) > 1


def group(images: list[Image]) -> list[list[Stack]]:
    """Each study's stacks. Studies come in the order of their first images."""
    sizes = Counter(image.study_uid for image in _distinct(images))
    stacks: list[Stack] = []
    loose: list[Image] = []
    for series in _by(images, lambda image: (_whose(image), image.study_uid, image.label.uid or _several(image))):
        if _several(series[0]) or (series[0].label.uid and len(_distinct(series)) > 1):
            stacks += map(Stack, [series] if _named(series[0]) else _told_apart(series))
        else:
            loose += series

    def likeness(image: Image) -> Hashable:
        study = image.study_uid if sizes[image.study_uid] > 1 else ""
        kind = None if image.damaged or not image.refusal else image.refusal.reason
        return study, image.patient, image.person, image.protocol, image.label.number, image.label.description, kind

    for alike in _by(loose, likeness):
        if alike[0].frames or alike[0].damaged:
            stacks += [stack for part in _by_geometry(alike) for stack in _joined(part)]
        else:
            stacks.append(Stack(alike))
    places = {image: place for place, image in enumerate(images)}
    studies = defaultdict(list)
    for stack in sorted(stacks, key=lambda stack: min(map(places.__getitem__, stack.images))):
        studies[_study_key(stack)].append(stack)
    return list(studies.values())


def _study_key(stack: Stack) -> Hashable:
    first = stack.images[0]
    if len({image.study_uid for image in stack.images}) == 1:
        if first.study_uid:
            return _whose(first), first.study_uid
        if first.patient.id and first.label.uid:
            return first.patient, first.person
    return id(stack)


def _whose(image: Image) -> Hashable:
    return (image.patient.id, image.patient.name) if _named(image) else image.person


def _named(image: Image) -> bool:
    return bool(image.patient.id or image.patient.name)


def _several(image: Image) -> Image | None:
    """A file of several frames is a stack by itself."""
    return image if len(image.frames) > 1 else None


def _told_apart(series: list[Image]) -> list[list[Image]]:
    """An anonymiser that blanks the patient may write the same UIDs into every scan."""
    parts = sorted(_by_geometry(series), key=len, reverse=True)
    odd = [image for part in parts[1:] if len(part) < FEWEST or not part[0].spacing for image in part]
    return [parts[0] + odd, *(part for part in parts[1:] if len(part) >= FEWEST and part[0].spacing)]


def _joined(images: list[Image]) -> list[Stack]:
    """Images that nothing in the patient, the protocol or the geometry tells apart."""
    distinct, stacks = _distinct(images), list(_stacks(images))
    own_studies = len(distinct) > 1 and len({image.study_uid for image in distinct}) == len(distinct)
    proven = _positions(distinct) is not None and (len(distinct) >= FEWEST or images[0].patient.id)
    if own_studies and (not proven or any(stack.ambiguous for stack in stacks)):
        return [Stack(own) for own in _by(images, lambda image: image.study_uid)]
    return stacks


def _stacks(images: list[Image]) -> Iterator[Stack]:
    distinct = _distinct(images)
    if len(distinct) == 1 or (len(distinct) >= FEWEST and _numbered_in_order(distinct)):
        yield Stack(images)
        return
    even = _evenly_spaced(distinct)
    keys: list[Callable[[Image], Hashable]] = [
        lambda image: posixpath.dirname(image.file.path),
        lambda image: image.occasion,
        # One scan may be many acquisitions.
        lambda image: None if even else image.acquisition_number,
    ]
    for key in keys:
        if 1 < len(parts := _by(images, key)) <= max(2, len(distinct) // 2):
            yield from (stack for part in parts for stack in _stacks(part))
            return
    yield Stack(images, ambiguous=not even)


def _numbered_in_order(images: list[Image]) -> bool:
    """Whether the Instance Numbers count the slices off along their positions."""
    if (numbers := _numbers(images)) is None or len(set(numbers)) < len(images):
        return False
    if (positions := _positions(images)) is None:
        return False
    counts = np.diff(np.sort(numbers))
    steps = np.diff(positions[np.argsort(numbers)]) / counts
    steps *= np.sign(steps[0])
    return bool(steps.min() > 0 and steps.max() <= (WIDEST_STEP if counts.max() == 1 else 1.1) * steps.min())


def _evenly_spaced(images: list[Image]) -> bool:
    """Whether the images could be one stack with a few missing. Without positions, only their numbers can say so."""
    numbers, positions = _numbers(images), _positions(images)
    if numbers is not None and len(set(numbers)) < len(images):
        return False
    if positions is None:
        return numbers is not None
    steps = np.diff(np.sort(positions))
    if steps.min() < 0.01:
        return False
    steps /= steps.min()
    return bool(steps.max() <= WIDEST_STEP and np.abs(steps - np.rint(steps)).max() <= 0.15)


def _numbers(images: list[Image]) -> Array | None:
    """None where they are missing, or all one placeholder."""
    numbers = [image.instance_number for image in images]
    return None if None in numbers or len(set(numbers)) == 1 else np.array(numbers)


def _positions(images: list[Image]) -> Array | None:
    corners, orientation = [image.corner for image in images], images[0].orientation
    if not orientation or None in corners or len(set(corners)) == 1:
        return None
    return np.array(corners) @ normal_of(orientation)


def _by_geometry(images: list[Image]) -> list[list[Image]]:
    """Split wherever the sorted values of a number leap. Rounding them would split a stack that straddles a digit."""
    geometry = {image: _geometry(image) for image in images}
    parts = [images]
    for place, tolerance in enumerate(TOLERANCES):
        parts = [near for part in parts for near in _near(part, [geometry[image][place] for image in part], tolerance)]
    return parts


def _near(images: list[Image], values: list[float], tolerance: float) -> list[list[Image]]:
    leaps = [high for low, high in pairwise(sorted(values)) if high - low > tolerance]
    runs = dict(zip(images, np.searchsorted(leaps, values, side="right"), strict=True))
    return _by(images, runs.__getitem__)


def _geometry(image: Image) -> tuple[float, ...]:
    """Spacing, orientation and the field of view's corner. An oblique stack's corner moves from slice to slice."""
    level = image.orientation and image.corner and max(map(abs, image.orientation[2::3])) < TOLERANCES[2]
    corner = image.corner[:2] if level and image.corner else (0, 0)
    return *(image.spacing or (0, 0)), *(image.orientation or (0,) * 6), *corner


def _distinct(images: list[Image]) -> list[Image]:
    """Without the copies of an image that was sent twice."""
    return [copies[0] for copies in _by(images, lambda one: (one.instance_uid or one, one.corner, one.instance_number))]


def _by(images: Iterable[Image], key: Callable[[Image], Hashable]) -> list[list[Image]]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return list(groups.values())
