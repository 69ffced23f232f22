"""Out-of-distribution negatives, which the lung finder must refuse: made from the training volumes, or drawn."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import resize
from groundglass.imaging.window import from_lung_window
from training.augment.acquisition import blur, field, to_grey, words
from training.data.examples import Example, Rng

SIDE = 160


def volumes_of(examples: Sequence[Example]) -> list[Array]:
    """Slices × SIDE × SIDE for each scan of some length."""
    scans = groupby(examples, lambda example: example.scan)
    stacks = [np.stack([resize(example.grey, SIDE, SIDE) for example in scan]) for _, scan in scans]
    return [stack for stack in stacks if len(stack) >= 30]


def other_plane(volumes: Sequence[Array], rng: Rng) -> Grey:
    """A coronal or sagittal cut, or a projection like a radiograph or a localizer."""
    volume, axis = volumes[int(rng.integers(len(volumes)))], int(rng.choice([1, 1, 1, 2]))
    cut = rng.random() < 0.45
    image = volume.take(int(SIDE * rng.uniform(0.3, 0.7)), axis) if cut else _projected(volume, axis, rng)
    if rng.random() < 0.6:
        image = _around_chest(image, volume, axis, rng)
    image = resize(np.ascontiguousarray(image[:: rng.choice([1, 1, -1])]), SIDE, int(SIDE * rng.uniform(0.65, 1.1)))
    if not cut:
        return _as_film(image, rng)
    margins = ((int(rng.integers(25)), int(rng.integers(25))), (0, 0))
    return np.pad(image, margins, "edge" if rng.random() < 0.5 else "constant")


def _projected(volume: Array, axis: int, rng: Rng) -> Array:
    """The lung window has cut off bone, which a radiograph shows."""
    thinned = volume[:, ::2] if axis == 1 else volume[:, :, ::2]
    return np.asarray(thinned.mean(axis, np.float32) + rng.uniform(0, 350) * (thinned > 252).mean(axis, np.float32))


def _around_chest(image: Array, volume: Array, axis: int, rng: Rng) -> Array:
    """Without most of the neck, the abdomen and the air at the sides."""
    middle = volume[:, 3 * SIDE // 8 : 5 * SIDE // 8, SIDE // 4 : 3 * SIDE // 4]
    air, body = (middle[:, ::2, ::2] < 130).mean(axis=(1, 2)), (volume[::4] > 160).mean(axis=(0, axis))
    rows, columns = (np.flatnonzero(share >= 0.3 * share.max()) for share in (air, body))
    above, below, aside = (
        int(rng.uniform(0, 0.25) * length) for length in (len(rows), 2 * len(rows), len(columns) / 2)
    )
    return image[max(rows[0] - above, 0) : rows[-1] + below + 1, columns[0] + aside : columns[-1] - aside + 1]


def _as_film(projection: Array, rng: Rng) -> Grey:
    """With the ribs that slabs are too thick to show, opacities, and a film's range of tones."""
    image = _stretched(np.clip(projection, *np.percentile(projection, [rng.uniform(0, 15), rng.uniform(55, 100)])))
    rows, columns = np.indices(image.shape, np.float32)
    across = np.abs(columns / SIDE - 0.5)
    for bend in (rng.uniform(40, 200) * across**2, -rng.uniform(30, 90) * across):
        ribs = np.sin(2 * np.pi * (rows - bend + 1.5 * field(rng, image.shape, 5)) / rng.uniform(10, 17))
        image += (1 - image) * max(0, rng.uniform(-0.1, 0.22)) * np.clip(3 * ribs, 0, 1)
    blots = field(rng, image.shape, int(rng.integers(5, 22))) - rng.uniform(0, 2)
    image += (1 - image) * max(0, rng.uniform(-0.3, 0.5)) * np.clip(rng.uniform(1, 5) * blots, 0, 1)
    darkest = rng.uniform(0, 80)
    grey = to_grey(darkest + (rng.uniform(215, 265) - darkest) * np.clip(image, 0, 1) ** np.exp(rng.uniform(-0.7, 0.6)))
    return 255 - grey if rng.random() < 0.12 else grey


def other_window(grey: Grey, rng: Rng) -> Grey:
    """A soft-tissue or a bone window, the whole Hounsfield range, or a negative."""
    hounsfield = from_lung_window(grey)
    # The lung window has cut off bone, which these windows show.
    hounsfield += blur((grey > 250).astype(np.float32), 0.7) ** 2 * rng.uniform(100, 900)
    choice = rng.random()
    if choice < 0.35:
        low, high = rng.uniform(-260, -110), rng.uniform(180, 450)
    elif choice < 0.6:
        low, high = rng.uniform(-1300, -600), rng.uniform(750, 1700)
    elif choice < 0.96:
        low = rng.choice([-1024, -2048, -2048, -3024])
        high = 3100 - (1400 if low == -1024 else 2500) * np.sqrt(rng.random())
        hounsfield[grey < 8] = low
    else:
        return 255 - grey
    return to_grey(255 * (hounsfield - low) / (high - low))


def synthetic(rng: Rng) -> Grey:
    makers = (_scene, _collage, _collage, _collage, _blots, _blots, _page, _noise, _round_object, _round_object)
    image = makers[rng.integers(len(makers))](rng)
    return 255 - image if rng.random() < 0.2 else image


def scrambled(grey: Grey, rng: Rng) -> Grey:
    """A slice's textures with none of its anatomy."""
    reach, cells = SIDE * rng.uniform(0.2, 0.45), int(rng.integers(4, 8))
    rows, columns = (axis + reach * field(rng, axis.shape, cells) for axis in np.indices((SIDE, SIDE), np.float32))
    return to_grey(cv2.remap(resize(grey, SIDE, SIDE), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def _stretched(image: Array) -> Array:
    return np.asarray((image - image.min()) / (np.ptp(image) + 1e-6))


def _clouds(rng: Rng) -> Array:
    roughness = rng.uniform(0.2, 1.2)
    return _stretched(np.sum([field(rng, (SIDE, SIDE), n) / n**roughness for n in (3, 7, 16, 40, 100)], axis=0))


def _scene(rng: Rng) -> Grey:
    """Overlapping shaded shapes, which have a photograph's statistics."""
    image = (255 * _clouds(rng)).astype(np.float32)
    for _ in range(int(np.exp(rng.uniform(0, 4.5)))):
        centre, reach, shade = rng.uniform(0, SIDE, 2), 4 / rng.uniform(0.06, 1, 2), (rng.uniform(0, 255),)
        if rng.random() < 0.5:
            cv2.ellipse(image, (tuple(centre), tuple(2 * reach), rng.uniform(0, 180)), shade, -1)
        else:
            cv2.fillPoly(image, [(centre + rng.normal(0, 1, (4, 2)) * reach).astype(np.int32)], shade)
    return to_grey(blur(image, rng.uniform(0.3, 2)) + rng.uniform(0, 160) * (_clouds(rng) - 0.5))


def _texture(rng: Rng) -> Array:
    """Flat, grainy or streaked, like sky, leaves or cloth."""
    grain = cv2.resize(rng.standard_normal(rng.integers(3, SIDE, 2), np.float32), (SIDE, SIDE))
    return rng.uniform(0, 255) + rng.uniform(0, 150) * (_clouds(rng) - 0.5) + grain * rng.choice([0, 4, 15, 40])


def _collage(rng: Rng) -> Grey:
    """A few large textured things in front of one another."""
    image = _texture(rng)
    for _ in range(rng.integers(1, 4)):
        outline = field(rng, (SIDE, SIDE), int(rng.integers(2, 7))) + rng.uniform(0, 0.3) * field(rng, (SIDE, SIDE), 30)
        cover = blur((outline > rng.uniform(0, 0.9)).astype(np.float32), rng.uniform(0.3, 2))
        image = cover * _texture(rng) + (1 - cover) * image
    return to_grey(image)


def _blots(rng: Rng) -> Grey:
    """Dark speckled shapes on a light ground, or the reverse, often mirrored: lungs to a careless eye."""
    outline = field(rng, (SIDE, SIDE), int(rng.integers(4, 10))) + rng.uniform(0, 0.3) * field(rng, (SIDE, SIDE), 25)
    if rng.random() < 0.4:
        outline = (outline + outline[:, ::-1]) / 1.4
    dark, light = 0.35 * _texture(rng), 255 - 0.4 * _texture(rng)
    cover = blur((outline > rng.uniform(-0.6, 0.8)).astype(np.float32), rng.uniform(0.3, 1.5))
    return to_grey(cover * dark + (1 - cover) * light)


def _page(rng: Rng) -> Grey:
    paper = int(rng.choice([0, 30, 235, 255]))
    image, ink, pitch = np.full((2 * SIDE, 2 * SIDE), paper, np.uint8), (255 - paper,), int(rng.integers(9, 50))
    for y in range(pitch, int(2 * SIDE * rng.uniform(0.3, 1)), pitch):
        cv2.putText(image, words(rng, 60), (int(rng.integers(40)), y), 0, pitch / 40, ink, 1, cv2.LINE_AA)
        if rng.random() < 0.15:
            cv2.rectangle(image, (5, y + 2), (int(rng.integers(2 * SIDE)), y + pitch), ink, int(rng.choice([1, -1])))
    return resize(image, SIDE, SIDE)


def _noise(rng: Rng) -> Grey:
    grain = field(rng, (SIDE, SIDE), int(rng.choice([2, 20, 80, SIDE])))
    return to_grey(rng.uniform(0, 255) + grain * rng.choice([0, 5, 30, 80]))


def _round_object(rng: Rng) -> Grey:
    """A disc or a fan with small cavities, like a head, a limb, a test object or an ultrasound."""
    air, middle = rng.choice([0, 58]), (SIDE / 2, SIDE / 2)
    inside, axes = np.zeros((SIDE, SIDE), np.float32), rng.uniform(0.4, 0.9, 2) * SIDE
    if rng.random() < 0.8:
        cv2.ellipse(inside, (middle, tuple(axes), 0), (1,), -1)
    else:
        cv2.ellipse(inside, (SIDE // 2, 10), (SIDE - 20, SIDE - 20), 90, -35, 35, (1,), -1)
    flesh = 232 + 20 * (_clouds(rng) - 0.5) if air else 255 * _clouds(rng) ** rng.uniform(0.5, 2)
    image = (air + inside * (flesh - air)).astype(np.float32)
    if rng.random() < 0.5:
        cv2.ellipse(image, (middle, tuple(axes * 0.93), 0), (255,), int(rng.integers(2, 7)))
    for _ in range(rng.integers(7)):
        cavity = (tuple(middle + axes * rng.uniform(-0.3, 0.3, 2)), tuple(rng.uniform(2, 20, 2)), rng.uniform(0, 180))
        cv2.ellipse(image, cavity, (float(air),), -1)
    return to_grey(blur(image, 0.7))
