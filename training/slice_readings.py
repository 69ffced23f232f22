"""Score labelled slices exactly as the app reads a picture of each: guard, crop, model and verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from groundglass.arrays import Array
from groundglass.imaging.crop import box_for, prepare
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import Manifest
from groundglass.reading import study_rule
from groundglass.reading.lungs import LungFinder
from groundglass.reading.verdicts import choose_rule, verdict_of
from training.samples import Sample

NO_VERDICT = -1


@dataclass(frozen=True)
class SliceReadings:
    """One row a sample. A slice that the app would refuse is scored all the same, and marked."""

    samples: Sequence[Sample]
    probabilities: Array
    members: Array
    lung_shares: Array
    lung: Array
    """Whether the finder found any."""
    refused: Array

    def column(self, name: str) -> Array:
        return np.array([getattr(sample, name) for sample in self.samples])

    @property
    def patients(self) -> Array:
        return np.array([f"{sample.source}/{sample.patient}" for sample in self.samples])

    def where(self, rows: Array) -> "SliceReadings":
        samples = [self.samples[i] for i in np.arange(len(self.samples))[rows]]
        parts = (self.probabilities, self.members, self.lung_shares, self.lung, self.refused)
        return SliceReadings(samples, *(part[rows] for part in parts))

    def as_study(self, manifest: Manifest) -> tuple[Array, Array]:
        """The probabilities and the members', with these slices taken as one evenly spaced study."""
        weights = study_rule.slice_weights(np.ones(len(self.samples)), self.lung_shares)
        return study_rule.joined(manifest, self.probabilities, self.members, weights)

    def verdicts(self, manifest: Manifest) -> Array:
        """At the model's default operating point; `refused` where the app would give none."""
        rule = choose_rule(manifest, None, None)
        called = [verdict_of(manifest, rule, *row) for row in zip(self.probabilities, self.members, strict=True)]
        return np.where(self.refused, "refused", called)

    def counted(self, labels: Array) -> Array:
        """The probabilities, with a refused slice's set as wrong as can be: a refusal counts as an error."""
        classes = self.probabilities.shape[1]
        return np.where(self.refused[:, None], (1 - np.eye(classes)[labels]) / (classes - 1), self.probabilities)


def read_slices(samples: Sequence[Sample], finder: LungFinder, classifier: Classifier) -> SliceReadings:
    manifest, rows = classifier.manifest, []
    for sample in tqdm(samples, "Reading", unit="slice", leave=False, mininterval=1):
        grey = sample.grey()
        [lungs] = finder.find([grey])
        scores = classifier.score(prepare(grey, box_for(manifest.crop, grey, lungs.crop), manifest.size)[None])
        rows.append(
            (scores.probabilities[0], scores.members[0], lungs.share, lungs.present, bool(lungs.objection(grey, False)))
        )
    return SliceReadings(samples, *(np.array(column) for column in zip(*rows, strict=True)))
