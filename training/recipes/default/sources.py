"""The public sets behind the default model, and what is known of each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from groundglass.imaging.crop import resize
from groundglass.reading.masks import OPACITY, TYPICAL
from training.data.datasets import INDEX, load_set
from training.data.examples import UNKNOWN, Example, examples_of, grown
from training.data.labels import NEGATIVE, NON_INFORMATIVE, POSITIVE
from training.data.samples import Sample
from training.data.studies import Case, as_studies
from training.errors import TrainingError

SLAB_MM = 5
STUDIES = "studies"
NEGATIVE_STUDIES, POSITIVE_STUDIES = "non-covid studies", "covid studies"
SLICE_SETS = (
    *("sars-cov-2", "ucsd", "medseg-volumes", "medseg-slices", "coronacases"),
    *("iq-oth-nccd", "tcia-volumes", "tcga-luad"),
)
"""mosmed is absent: nothing is fitted to it."""
VOLUMES = ("medseg-volumes", "coronacases", "tcia-volumes", NEGATIVE_STUDIES, POSITIVE_STUDIES)
"""Whole scans, in order."""
NO_INFECTION = ("iq-oth-nccd", "tcia-volumes", "tcga-luad", NEGATIVE_STUDIES)
"""Scanned for nodules or cancer, before COVID-19."""
HELD_OUT = ("medseg-2", "medseg-6")
"""Training patients with mild disease. No network learns from them, so that the study model can."""
SOLID_GREY = 150
"""About −470 HU."""


def folder_of(data: Path, name: str) -> Path:
    """`data` holds slices/ and studies/, or is that slices/."""
    root = data if (data / "slices").is_dir() else data.resolve().parent
    return root / STUDIES if name == STUDIES else (data / "slices" if root is data else data) / name


def samples_in(data: Path) -> list[Sample]:
    """All rows, with the held-out patients marked `val`."""
    names = (*SLICE_SETS, STUDIES)
    if missing := [name for name in names if not (folder_of(data, name) / INDEX).exists()]:
        raise TrainingError(f"{data} lacks the sets {', '.join(missing)}. docs/data.md says where each comes from.")
    return [_placed(sample) for name in names for sample in load_set(folder_of(data, name))]


def load_examples(samples: Sequence[Sample]) -> list[Example]:
    return [_with_known(example) for sample in samples for example in examples_of(sample, SLAB_MM)]


def slice_cases(samples: Sequence[Sample]) -> list[Case]:
    return [Case.alone(s) for s in samples if s.label != NON_INFORMATIVE and not s.study]


def study_cases(samples: Sequence[Sample]) -> list[Case]:
    """The whole scans. tcia-volumes repeats patients of the studies, smaller."""
    return as_studies([s for s in samples if s.source in VOLUMES and s.source != "tcia-volumes"], POSITIVE)


def without_infection(scan: Sequence[Example]) -> list[Example]:
    """Nothing in these lungs is typical, and their haze is no opacity. Nobody has outlined their solid parts.

    In a volume, from head to foot, what is solid and has no lung beneath it is the diaphragm.
    """
    if scan[0].sample.source not in NO_INFECTION:
        return list(scan)
    beneath, marked = np.full(scan[0].grey.shape, scan[0].sample.source not in VOLUMES), []
    for example in reversed(scan):
        beneath = resize(beneath.astype(np.float32), *example.grey.shape[::-1]) > 0.5
        width = max(3, example.box.width // 40 | 1)
        solid = cv2.morphologyEx((example.grey > SOLID_GREY).astype(np.uint8), cv2.MORPH_OPEN, np.ones((width, width)))
        lung = (example.lung > 0).astype(np.uint8)
        enclosed = cv2.morphologyEx(lung, cv2.MORPH_CLOSE, np.ones((6 * width, 6 * width), np.uint8))
        enclosed = cv2.erode(enclosed, np.ones((2 * width, 2 * width), np.uint8))
        marked.append(example.marked(grown(np.logical_and(solid, enclosed) & beneath, width), OPACITY, UNKNOWN))
        beneath |= (lung > 0) & (example.grey < SOLID_GREY)
    return marked[::-1]


def _placed(sample: Sample) -> Sample:
    if sample.source == STUDIES:
        return replace(sample, source=POSITIVE_STUDIES if sample.label == POSITIVE else NEGATIVE_STUDIES, study=True)
    if sample.patient in HELD_OUT:
        # Scan 6 is this patient's first, with clear lungs but for a speck in one slice.
        clear = sample.path.name.startswith("6_") and sample.label == POSITIVE
        return replace(sample, split="val", label=NEGATIVE if clear else sample.label)
    return sample


def _with_known(example: Example) -> Example:
    if example.sample.source in NO_INFECTION:
        return example.marked(np.ones(example.grey.shape, bool), slice(OPACITY, TYPICAL + 1), 0)
    return example
