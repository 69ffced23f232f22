"""What a study model may weigh, measured from a scan's scores and masks.

None uses millimetres or a count of slices. In the public data those give the label away, since the studies with
COVID-19 are pictures and those without are DICOM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groundglass.arrays import Array
from groundglass.models.manifest import Feature
from groundglass.reading.scoring import Score


@dataclass(frozen=True)
class Features:
    scores: Sequence[Score]
    parts: Array
    """Each slab's part in the study's band; they sum to 1."""
    thicknesses: Array
    positive: int

    def __getitem__(self, name: Feature) -> float:
        return float(getattr(self, name))

    @cached_property
    def probabilities(self) -> Array:
        return np.array([score.probabilities for score in self.scores], np.float64)

    @property
    def band(self) -> Array:
        """The log-odds of the band's mean probability."""
        return log_odds(self.parts @ self.probabilities, self.positive)


def log_odds(probabilities: Array, positive: int) -> Array:
    """Along the last axis. The other classes are summed, as 1 − p has lost its precision when p is near 1."""
    own, others = probabilities[..., positive], np.delete(probabilities, positive, axis=-1).sum(axis=-1)
    return np.asarray(np.log(np.maximum(own, 1e-9) / np.maximum(others, 1e-9)))
