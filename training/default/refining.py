"""The last stage: the trained network labels its own training slices afresh, and learns from them again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import keras
import numpy as np
from scipy.special import expit

from groundglass.arrays import Array
from groundglass.imaging.crop import prepare, resize
from training.default.examples import Example, has_clear_lungs
from training.default.fitting import UNKNOWN, fit
from training.default.networks import copy_of
from training.default.reader import SIZE, Recipe, drawing


def refine(
    network: keras.Model, examples: Sequence[Example], recipe: Recipe, steps: int, seed: int, folder: Path
) -> keras.Model:
    given = [e for e in examples if e.sample.opacity_mask or has_clear_lungs(e.sample)]
    others = [e for e in examples if not (e.sample.opacity_mask or has_clear_lungs(e.sample))]
    images = np.stack([prepare(example.grey, example.box, SIZE) for example in others])[..., None]
    plain, mirrored = (network.predict(images[:, :, ::step], verbose=0)["outlines"][..., 1] for step in (1, -1))
    maps = (expit(plain) + expit(mirrored[:, :, ::-1])) / 2
    relabelled = [_as_it_looks(_outlined(example, found)) for example, found in zip(others, maps, strict=True)]
    return fit(partial(copy_of, network), drawing(given + relabelled, recipe, SIZE), steps, seed + 1, folder)


def _outlined(example: Example, found: Array) -> Example:
    """Where the network sees little in a COVID-19 slice, the rest stays unlabelled, or it would learn its misses."""
    box, chance = example.box, np.zeros(example.grey.shape, np.float32)
    box.cut(chance)[:] = resize(found, box.width, box.height)
    doubtful = cv2.dilate((chance > (0.02 if example.covid else 0.4)).astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    opacity = np.where(doubtful | (example.opacity != 0), np.int8(UNKNOWN), np.int8(0))
    opacity[(chance > (0.5 if example.covid else 0.8)) & (example.lung > 0)] = 1
    if example.covid:
        opacity[(opacity == 0) & (example.lung > 0)] = UNKNOWN if np.mean(opacity[example.lung > 0] > 0) < 0.02 else 0
    return replace(example, opacity=opacity)


def _as_it_looks(example: Example) -> Example:
    """sars-cov-2's labels are those of a few dozen patients, copied to all their slices.

    Left as they are, they teach the network to know those patients, and to call clear lungs from a
    sharp kernel COVID-19. So a label that the slice does not bear out is not learned from.
    """
    share = np.sum(example.opacity > 0) / max(int(np.sum(example.lung > 0)), 1)
    borne_out = share >= 0.004 if example.covid else share < 0.02
    return example if borne_out or example.sample.source != "sars-cov-2" else replace(example, covid=None)
