"""Fit the study model, on scans of patients whom the network did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from groundglass.arrays import Array
from groundglass.models.manifest import Feature, Manifest
from groundglass.reading import study_model
from groundglass.reading.scoring import Scan

FEATURES: tuple[Feature, ...] = ("typicality", "extent", "lesions", "bilateral", "peripheral")
WHOLE, PART, PAINTED = "whole", "part", "painted"
SHARES = {WHOLE: 0.45, PART: 0.25, PAINTED: 0.3}
RIDGE = 0.01


@dataclass(frozen=True)
class LabelledScan:
    scan: Scan
    covid: float
    """1 or 0; or one half where the honest answer is doubt."""
    patient: str
    kind: str = WHOLE


@dataclass(frozen=True)
class StudyFit:
    weights: dict[Feature, float]
    offset: float
    held_out: Array
    """Each scan's probability from a fit that left its patient out."""
    scan_weights: Array


def fit_study_model(scans: Sequence[LabelledScan], manifest: Manifest) -> StudyFit:
    """A ridge logistic regression through the app's own blend. No feature may count against the disease."""
    features = [study_model.counted_in(own.scan, manifest).features for own in scans]
    rows, bands = np.array([[own[name] for name in FEATURES] for own in features]), [own["band"] for own in features]
    blends = np.array([study_model.blend(len(own.scores), manifest.study_slabs) for own in features])
    targets, patients, weights = (
        np.array([s.covid for s in scans]),
        np.array([s.patient for s in scans]),
        _weights(scans),
    )
    centre, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-6
    design, base = blends[:, None] * np.c_[(rows - centre) / spread, np.ones(len(rows))], (1 - blends) * bands

    def fitted(seen: Array) -> Array:
        own = weights * seen / (weights @ seen)

        def loss(theta: Array) -> tuple[float, Array]:
            odds, slopes = base + design @ theta, np.append(theta[:-1], 0)
            value = own @ (np.logaddexp(0, odds) - targets * odds) + RIDGE * slopes @ slopes
            return value, design.T @ (own * (expit(odds) - targets)) + 2 * RIDGE * slopes

        bounds = [(0, None)] * len(FEATURES) + [(None, None)]
        return np.asarray(minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=bounds).x)

    held_out = np.zeros(len(scans))
    for unseen in (patients == patient for patient in set(patients)):
        held_out[unseen] = expit(base + design @ fitted(~unseen))[unseen]
    theta = fitted(np.ones(len(scans)))
    slopes = theta[:-1] / spread
    named = {name: round(float(slope), 4) for name, slope in zip(FEATURES, slopes, strict=True) if slope > 1e-4}
    return StudyFit(named, round(float(theta[-1] - slopes @ centre), 4), held_out, weights)


def _weights(scans: Sequence[LabelledScan]) -> Array:
    """Each kind of scan has its share, within which the labels weigh alike, and so do the patients."""
    kinds, labels, patients = (np.array([getattr(own, name) for own in scans]) for name in ("kind", "covid", "patient"))
    weights = np.zeros(len(scans))
    for kind, label in set(zip(kinds, labels, strict=True)):
        cell = (kinds == kind) & (labels == label)
        _, patient, counts = np.unique(patients[cell], return_inverse=True, return_counts=True)
        weights[cell] = SHARES[kind] / len(set(labels[kinds == kind])) / len(counts) / counts[patient]
    return weights
