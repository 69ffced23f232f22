"""Choose the study rule's band and offset on the validation splits."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from groundglass.arrays import Array
from groundglass.reading import study_rule
from training.default.examples import VOLUME_SOURCES
from training.slice_readings import SliceReadings

BANDS = ((0.0, 0.05), (0.0, 0.1), (0.0, 0.15), (0.05, 0.1), (0.05, 0.15))
"""All end well within the top fifth, since a diseased fifth at the apex or the base weighs less than a fifth."""
RUN = 24
"""In a set with no patient ids, about this many consecutive slices stand in for a study."""


@dataclass(frozen=True)
class BandChoice:
    band: tuple[float, float]
    positive_volumes: int
    negative_volumes: int
    errors: dict[str, float]
    """The Brier score of each band."""
    offset: float
    runs: int


def choose_band(readings: SliceReadings) -> BandChoice:
    """Besides the real volumes, each healthy one is given a diseased fifth from each ill one, at three heights."""
    readings = readings.where(readings.lung)
    runs = _runs(readings)
    readings = readings.where(np.isin(readings.column("source"), VOLUME_SOURCES))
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

    band, errors = min(BANDS, key=error), {f"{a:.0%}–{b:.0%}": error((a, b)) for a, b in BANDS}
    return BandChoice(band, len(ill), len(well), errors, _offset(volumes + runs, band), len(runs))


def _runs(readings: SliceReadings) -> list[SliceReadings]:
    patients = readings.patients
    blocks = (
        np.flatnonzero(patients == block) for block in dict.fromkeys(patients[readings.column("patient_is_block")])
    )
    return [readings.where(run) for rows in blocks for run in np.array_split(rows, max(1, len(rows) // RUN))]


def _offset(studies: list[SliceReadings], band: tuple[float, float]) -> float:
    """The log-odds that calibrate the band's mean, with the classes weighted alike.

    No slope is fitted. It would come out steep, but only because no study here has another pneumonia.
    """
    covid = np.array(["covid" in study.column("label") for study in studies])
    odds = logit([_study(study.probabilities[:, 0], study.lung_shares, band) for study in studies])
    return round(
        float(brentq(lambda by: expit(odds[covid] + by).mean() + expit(odds[~covid] + by).mean() - 1, -9, 9)), 2
    )


def _study(scores: Array, shares: Array, band: tuple[float, float]) -> float:
    return float(
        study_rule.contributions(scores, study_rule.slice_weights(np.ones(len(scores)), shares), band) @ scores
    )
