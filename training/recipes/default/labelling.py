"""Model-label the masks that the data sets lack: first the lungs, and later the opacities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import cv2
import keras
import numpy as np
from scipy.special import expit
from tqdm import tqdm

from groundglass.arrays import Array
from groundglass.imaging.crop import Box, lung_box, prepare, resize
from groundglass.models.runtime import Runtime
from groundglass.reading import cleaning
from groundglass.reading.masks import LUNG, OPACITY, TYPICAL
from training.augment.lesions import LEAST_SHARE
from training.data.examples import UNKNOWN, Example, grown
from training.engine.inference import compiled
from training.recipes.default.sources import NO_INFECTION, SOLID_GREY, VOLUMES, without_infection

Teacher = Callable[[Example, Box], Array]
"""Gives mask probabilities over the whole example, from what lies in the box."""


def teacher_of(network: keras.Model, runtime: Runtime) -> Teacher:
    """Averages over a mirror."""
    run, size = compiled(keras.Model(network.input, network.output["outlines"]), runtime), network.input.shape[1]

    def maps_of(example: Example, box: Box) -> Array:
        image = prepare(example.grey, box, size)
        plain, mirrored = expit(run(np.stack([image, image[:, ::-1]])[..., None]))
        maps = np.zeros((*example.grey.shape, plain.shape[-1]), np.float32)
        box.cut(maps)[:] = resize((plain + mirrored[:, ::-1]) / 2, box.width, box.height)
        return maps

    return maps_of


def with_lungs(examples: Sequence[Example], teacher: Teacher) -> list[Example]:
    """A volume's are cleaned in 3D, which makes examples of the stomach and bowel that fooled the teacher."""

    def labelled(example: Example) -> Example:
        if example.sample.lung_mask:
            return example
        whole = Box.whole(example.grey)
        far = teacher(example, whole)[..., LUNG]
        near = teacher(example, lung_box(far, whole))[..., LUNG] if far.max() > 0.5 else far
        masks = example.masks.copy()
        masks[..., LUNG] = ((far + 2 * near) / 3 > 0.5) | (example.opacity > 0)
        return replace(example, masks=masks)

    found = (labelled(example) for example in tqdm(examples, "Labelling lungs", leave=False, mininterval=1))
    scans = (list(_cleaned(list(scan))) for _, scan in groupby(found, lambda example: example.scan))
    return [example for scan in scans for example in without_infection(scan)]


def with_opacities(examples: Sequence[Example], teacher: Teacher) -> list[Example]:
    """Also drops noisy labels, and has the negatives that fooled the teacher drawn more often."""

    def labelled(example: Example) -> Example:
        if example.sample.opacity_mask or not example.lung_share:
            return example
        maps = teacher(example, example.box)
        return (_hard_negative if example.sample.source in NO_INFECTION else _outlined)(example, maps)

    return [labelled(example) for example in tqdm(examples, "Labelling opacities", leave=False, mininterval=1)]


def _cleaned(scan: list[Example]) -> Iterator[Example]:
    if scan[0].sample.source not in VOLUMES or scan[0].sample.lung_mask:
        yield from scan
        return
    side = cleaning.SIDE
    stack = np.stack([resize((example.lung > 0).astype(np.float32), side, side) > 0.5 for example in scan])
    for example, kept in zip(scan, cleaning.true_lung(stack.astype(np.uint8)), strict=True):
        stray = cv2.resize(kept, example.grey.shape[::-1], interpolation=cv2.INTER_NEAREST) == 0
        yield example.marked(stray & (example.opacity <= 0), LUNG, 0)


def _hard_negative(example: Example, maps: Array) -> Example:
    found = (maps[..., OPACITY] > 0.6) & (example.lung > 0)
    solid = found & grown(example.opacity == UNKNOWN, 5) & (example.grey > SOLID_GREY)
    fooled = np.sum(maps[..., TYPICAL] > 0.3) / np.sum(example.lung > 0)
    return replace(example.marked(solid, OPACITY, 1), weight=1 + 3 * min(1, 100 * fooled))


def _outlined(example: Example, maps: Array) -> Example:
    """These labels are the patient's, copied to all their slices.

    Left as they are, they teach the network to know those patients. So a COVID-19 slice that shows no opacity is
    not learned from. The others' opacities are the only real ones of other pneumonias, and are never typical.
    """
    chance, lung = maps[..., OPACITY], example.lung > 0
    sure = (chance > (0.5 if example.covid else 0.7)) & lung
    share = sure.sum() / lung.sum()
    # Where the teacher sees little in a COVID-19 slice, the rest stays unlabelled, or its misses would be learned.
    doubtful = lung if example.covid and share < 0.02 else grown(chance > (0.03 if example.covid else 0.3), 7)
    masks = example.masks.copy()
    masks[..., OPACITY] = np.where(sure, 1, np.where(doubtful, UNKNOWN, 0))
    masks[..., TYPICAL] = masks[..., OPACITY] if example.covid else 0
    return replace(example, masks=masks, covid=None if example.covid and share < LEAST_SHARE else example.covid)
