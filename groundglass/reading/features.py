"""What a study model may weigh, measured from a scan's scores and masks.

None uses millimetres or a count of slices. In the public data those give the label away, since the studies with
COVID-19 are pictures and those without are DICOM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groundglass.arrays import Array
from groundglass.models.consensus import log_odds
from groundglass.models.manifest import Feature
from groundglass.reading import regions
from groundglass.reading.cleaning import SIDE
from groundglass.reading.extent import midline
from groundglass.reading.masks import LUNG, TYPICAL
from groundglass.reading.scoring import Score

SPECK = 0.001
"""Of the lungs: about 5 ml."""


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

    @property
    def typicality(self) -> Array:
        """How typical the worst part looks: the band's mean logit."""
        return self.parts @ [score.logit for score in self.scores]

    @property
    def extent(self) -> float:
        """How much of the lung is typical opacity, on a logarithmic scale."""
        return np.log1p(self._typical.sum() / self._lung_size / SPECK)

    @property
    def lesions(self) -> float:
        """How many there are, on a logarithmic scale. Specks count in part, so that none can make it jump."""
        labels = regions.connected(self._typical > 0)
        sizes = np.bincount(labels.ravel(), self._typical.ravel())[1:] / self._lung_size
        return np.log1p(np.minimum(sizes / SPECK, 1).sum())

    @property
    def bilateral(self) -> float:
        """As `extent`, for the lung that has less."""
        columns, middle = self._typical.sum(axis=(0, 1)), midline(self._lungs.sum(axis=(0, 1)))
        return np.log1p(min(columns[:middle].sum(), columns[middle:].sum()) / self._lung_size / SPECK)

    @property
    def peripheral(self) -> float:
        """The share of the typical opacity that lies in the outer third of its lung."""
        outer = self._typical[regions.outer_third(self._lungs)].sum()
        return outer / (self._typical.sum() + SPECK * self._lung_size)

    @cached_property
    def _lungs(self) -> Array:
        return self._stacked(LUNG)

    @cached_property
    def _typical(self) -> Array:
        return self._stacked(TYPICAL)

    @cached_property
    def _lung_size(self) -> float:
        return max(float(self._lungs.sum()), 1e-9)

    def _stacked(self, layer: int) -> Array:
        """Slabs × rows × columns, each cell as thick as its slab."""
        stack = np.stack([score.masks.on_grid(SIDE, layer) for score in self.scores])
        return stack * self.thicknesses[:, None, None].astype(np.float32)
