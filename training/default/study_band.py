"""Choose the study rule's band on the validation volumes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from groundglass.arrays import Array
from groundglass.reading import study_rule
from training.default.impostors import VOLUME_SOURCES
from training.slice_readings import SliceReadings

BANDS = ((0.0, 0.05), (0.0, 0.1), (0.0, 0.2), (0.05, 0.15), (0.05, 0.2), (0.1, 0.2))
"""All end within the top fifth, so that disease in a fifth of the slices decides the study."""


@dataclass(frozen=True)
class BandChoice:
    band: tuple[float, float]
    positive_volumes: int
    negative_volumes: int
    errors: dict[str, float]
    """The Brier score of each band."""


def choose_band(readings: SliceReadings) -> BandChoice:
    """Besides the real volumes, each healthy one is given a diseased fifth from each ill one, at three heights."""
    readings = readings.where(np.isin(readings.column("source"), VOLUME_SOURCES) & readings.lung)
    scans = readings.column("scan")
    volumes = [readings.where(scans == scan) for scan in dict.fromkeys(scans)]
    ill = [volume for volume in volumes if "covid" in volume.column("label")]
    well = [volume for volume in volumes if "covid" not in volume.column("label")]
    positives = [(volume.probabilities[:, 0], volume.lung_shares) for volume in ill]
    negatives = [(volume.probabilities[:, 0], volume.lung_shares) for volume in well]
    for donor, (scores, shares), height in product(ill, negatives, (0, 0.5, 1)):
        diseased, fifth = donor.probabilities[donor.column("label") == "covid", 0], max(1, len(scores) // 5)
        start, mixed = round(height * (len(scores) - fifth)), scores.copy()
        mixed[start : start + fifth] = diseased[np.linspace(0, len(diseased) - 1, fifth).astype(int)]
        positives.append((mixed, shares))

    def error(band: tuple[float, float]) -> float:
        missed = [(1 - _study(*volume, band)) ** 2 for volume in positives]
        return round(float(np.mean(missed) + np.mean([_study(*volume, band) ** 2 for volume in negatives])) / 2, 4)

    return BandChoice(min(BANDS, key=error), len(ill), len(well), {f"{a:.0%}–{b:.0%}": error((a, b)) for a, b in BANDS})


def _study(scores: Array, shares: Array, band: tuple[float, float]) -> float:
    return float(
        study_rule.contributions(scores, study_rule.slice_weights(np.ones(len(scores)), shares), band) @ scores
    )
