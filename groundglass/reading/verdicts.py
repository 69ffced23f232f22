"""From a study's probabilities to a verdict, and the verdict in words."""

from dataclasses import dataclass, field

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import ChoiceError
from groundglass.models import consensus
from groundglass.models.manifest import INDETERMINATE, Manifest, OperatingPoint
from groundglass.reading.extent import Unread
from groundglass.reading.results import Coverage, Decision

MARKED_OPACITY_PERCENT = 5
"""Where the usual CT severity scores leave their lowest grade."""
WHERE = {"whole": "in this scan", "partial": "in the part of the chest that was sent", "slice": "in this slice"}
SCOPE = (
    "Research software, not a certified medical device. "
    "Nodules, embolism, pneumothorax and effusion are not assessed, and a clear CT does not rule out infection."
)

Rule = OperatingPoint | float | None
"""A stored operating point, a free threshold, or none: the most probable class."""


def choose_rule(manifest: Manifest, point: str | None, threshold: float | None) -> Rule:
    if threshold is not None:
        if point is not None:
            raise ChoiceError("Give an operating point or a threshold, not both.")
        if not 0 <= threshold <= 1:
            raise ChoiceError("The threshold must be a number from 0 to 1.")
        return threshold
    points = {stored.name: stored for stored in manifest.operating_points}
    if point is not None and point not in points:
        raise ChoiceError(f"There is no operating point named {point!r}. Choose from: {', '.join(points) or 'none'}.")
    return points.get(point or manifest.default_point or "")


def verdict_of(manifest: Manifest, rule: Rule, probabilities: Array, members: Array) -> str:
    """The consensus rules on probabilities. Only a stored operating point can abstain."""
    positive = manifest.positive_index
    shares = np.where(np.array(manifest.classes) == manifest.non_informative, -0.5, probabilities)
    if rule is None:
        return manifest.classes[int(consensus.heaviest(shares, positive))]
    if isinstance(rule, OperatingPoint):
        in_doubt = rule.doubt is not None and rule.doubt[0] < probabilities[positive] < rule.doubt[1]
        if in_doubt or disagree(manifest, members, rule.threshold):
            return INDETERMINATE
    threshold = rule.threshold if isinstance(rule, OperatingPoint) else rule
    return manifest.classes[int(consensus.reaching(shares, positive, threshold, positive))]


def disagree(manifest: Manifest, members: Array, threshold: float) -> bool:
    opinions = members[:, manifest.positive_index]
    return bool(opinions.min() < threshold <= opinions.max() and np.ptp(opinions) > manifest.disagreement)


@dataclass(frozen=True)
class Demands:
    """What a scan must meet, besides its probability, to be given a verdict."""

    from_age: int = 0
    whole_chest: bool = False
    """Only whole coverage can be negative. For a study from a PACS, where nobody chose to send only a part."""
    undelivered: int = 0
    """Images that the sender is known to have and did not hand over."""


@dataclass(frozen=True)
class Evidence:
    """All that a verdict and its wording depend on."""

    manifest: Manifest
    probabilities: Array
    members: Array
    coverage: Coverage
    marked_opacity: bool
    unread: Unread = field(default_factory=Unread)
    age: int | None = None
    demands: Demands = field(default_factory=Demands)

    def decide(self, rule: Rule) -> Decision:
        point = rule if isinstance(rule, OperatingPoint) else None
        threshold = rule.threshold if isinstance(rule, OperatingPoint) else rule
        called = verdict_of(self.manifest, rule, self.probabilities, self.members)
        withheld = self._withheld(called)
        verdict = INDETERMINATE if withheld else called
        doubts = (withheld, self._unread_note(), self._doubt(called, 0.5 if threshold is None else threshold))
        name = point.name if point else "most-probable" if rule is None else "threshold"
        measured = (point.sensitivity, point.specificity) if point else ()
        doubt = " ".join(dict.fromkeys(filter(None, doubts))) or None
        return Decision(name, verdict, self._summary(verdict), doubt, threshold, *measured)

    @property
    def meaning(self) -> str:
        prevalence, disease = self.manifest.prevalence, disease_name(self.manifest.positive)
        return (
            f"The probability is the model's estimate that a scan which looks like this shows {disease}, "
            f"assuming that {prevalence:.0%} of the scans sent do."
        )

    def _withheld(self, called: str) -> str | None:
        """Why there is no verdict, whatever the probability and the threshold."""
        if self.age is not None and self.age < self.demands.from_age:
            return f"The patient is under {self.demands.from_age}, and the model learned from adults."
        if called == self.manifest.positive:
            return None
        if self.unread.may_hide_lung:
            return self._unread_note()
        if self.demands.whole_chest and self.coverage != "whole":
            return "Only part of the chest arrived, and the rest could show disease."
        return None

    def _unread_note(self) -> str | None:
        if not self.unread.may_hide_lung:
            return None
        images = "1 image was" if self.unread.images == 1 else f"{self.unread.images} images were"
        return f"{images} missing or unreadable, so part of the lungs may not have been read."

    def _doubt(self, verdict: str, threshold: float) -> str | None:
        if disagree(self.manifest, self.members, threshold):
            return "The model's members disagree about this scan."
        return "The probability is too near the threshold to call." if verdict == INDETERMINATE else None

    def _summary(self, verdict: str) -> str:
        disease = disease_name(self.manifest.positive)
        where = "in the images that could be read" if self.unread.may_hide_lung else WHERE[self.coverage]
        if verdict == self.manifest.positive:
            return f"{disease} pattern {where}"
        if verdict == INDETERMINATE:
            return f"{'Opacities, indeterminate' if self.marked_opacity else 'Indeterminate'} for {disease} {where}"
        alternatives = len(self.manifest.classes) - 1 - (self.manifest.non_informative is not None)
        likest = f"; most like {disease_name(verdict)}" if alternatives > 1 else ""
        if self.marked_opacity:
            return f"Opacities that are not typical of {disease} {where}{likest}"
        return f"No {disease} pattern {where}{likest}"


def percent(share: float) -> str:
    """No probability is shown as certain."""
    return ">99%" if share >= 0.995 else "<1%" if share < 0.005 else f"{share:.0%}"


def disease_name(name: str) -> str:
    return "COVID-19" if name == "covid" else f"“{name}”"
