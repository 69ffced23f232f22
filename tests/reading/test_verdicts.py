import numpy as np
import pytest

from groundglass.errors import ChoiceError
from groundglass.models.manifest import Manifest, Member, OperatingPoint
from groundglass.reading.verdicts import Evidence, choose_rule

POINTS = (
    OperatingPoint(name="balanced", threshold=0.5, sensitivity=0.9, specificity=0.9, doubt=(0.4, 0.6)),
    OperatingPoint(name="few-false-negatives", threshold=0.2, sensitivity=0.95, specificity=0.7, doubt=(0.15, 0.25)),
)
MANIFEST = Manifest(
    version="1", description="", size=8, files={"m": ""}, network="m", classes=("non-covid", "covid"), positive="covid",
    crop="none", members=(Member(name="a", weight=0.5), Member(name="b", weight=0.5)), join="network", prevalence=0.3,
    operating_points=POINTS, default_point="balanced", disagreement=0.5,
)  # fmt: skip


def findings(*opinions, marked=False):
    members = np.array([[1 - p, p] for p in opinions])
    return Evidence(MANIFEST, members.mean(axis=0), members, "slice", marked)


@pytest.mark.parametrize(
    ("opinions", "point", "threshold", "verdict"),
    [
        ((0.9, 0.8), None, None, "covid"),
        ((0.3, 0.3), None, None, "non-covid"),
        ((0.45, 0.45), None, None, "indeterminate"),
        ((0.99, 0.4), None, None, "indeterminate"),
        ((0.8, 0.45), None, None, "covid"),
        ((0.3, 0.3), "few-false-negatives", None, "covid"),
        ((0.45, 0.45), None, 0.45, "covid"),
        ((0.9, 0.8), None, 0.9, "non-covid"),
        ((0, 0), None, 0, "covid"),
    ],
)
def test_verdict(opinions, point, threshold, verdict):
    assert findings(*opinions).decide(choose_rule(MANIFEST, point, threshold)).verdict == verdict


@pytest.mark.parametrize(("point", "threshold"), [("nope", None), (None, 1.5), (None, float("nan")), ("balanced", 0.5)])
def test_a_wrong_choice_is_refused(point, threshold):
    with pytest.raises(ChoiceError):
        choose_rule(MANIFEST, point, threshold)


def test_marked_opacity_is_never_a_plain_negative():
    assert findings(0.1, 0.1).decide(POINTS[0]).summary == "No COVID-19 pattern in this slice"
    marked = findings(0.1, 0.1, marked=True).decide(POINTS[0])
    assert marked.summary == "Opacities that are not typical of COVID-19 in this slice"


def test_doubt_and_prevalence_are_stated():
    split = findings(0.99, 0.4)
    assert "disagree" in split.decide(0.5).doubt
    assert "30% of the scans" in split.meaning
