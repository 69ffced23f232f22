"""The frozen default model's figures on the test splits and on the unseen site. Nothing is chosen here."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundglass.arrays import Array
from groundglass.imaging.crop import prepare
from groundglass.models.classifier import Classifier
from groundglass.models.manifest import INDETERMINATE, Manifest
from groundglass.reading.evidence import masks
from groundglass.reading.lungs import LungFinder
from training.datasets import load_set
from training.default.examples import read_mask, split_of
from training.reports.metrics import Scored, bootstrap, curve_points, measures, share
from training.samples import Sample
from training.slice_readings import NO_VERDICT, SliceReadings, read_slices

UNSEEN = "mosmed"


def score_frozen(data: Path, finder: LungFinder, classifier: Classifier, split: str = "test") -> dict[str, Any]:
    held_out = split_of(data, split)
    readings = read_slices(held_out, finder, classifier)
    sources, labels = readings.column("source"), readings.column("label")
    # In coronacases, non-covid also labels slices that have no lung, which the app is right to refuse.
    judged = (labels != "no-lung") & (
        readings.lung | (labels == "covid") | ~np.isin(sources, ["coronacases", "tcia-volumes"])
    )
    groups = {str(source): readings.where(judged & (sources == source)) for source in dict.fromkeys(sources)}
    groups[f"all {split} splits"] = readings.where(judged)
    if split == "test" and (data / UNSEEN).exists():
        site = read_slices(load_set(data / UNSEEN), finder, classifier)
        groups = {
            f"{UNSEEN}, CT-0 against CT-2 and above": site.where(site.column("grade") != "CT-1"),
            f"{UNSEEN}, CT-0 against all": site,
            **groups,
        }
    severe = read_slices(load_set(data / "medseg-slices"), finder, classifier)
    return {
        "groups": {name: _figures(group, classifier.manifest) for name, group in groups.items()},
        "dice": _dice([sample for sample in held_out if sample.lung_mask], finder, classifier),
        "severe": {"slices": len(severe.samples), "accepted": int(np.sum(~severe.refused))},
    }


def _figures(readings: SliceReadings, manifest: Manifest) -> dict[str, Any]:
    covid, verdicts = readings.column("label") == "covid", readings.verdicts(manifest)
    labels, threshold = (~covid).astype(int), manifest.operating_points[0].threshold
    # ucsd holds pictures in soft-tissue windows, which the app is right to refuse. At the unseen site no refusal is.
    strict = replace(readings, refused=readings.refused & (readings.column("source") == UNSEEN))
    forced = np.where(strict.refused, NO_VERDICT, readings.probabilities[:, 0] < threshold)
    scored = Scored(labels, readings.patients, strict.counted(labels), 0, forced)

    def measure(weights: Array) -> dict[str, Array]:
        return measures(scored, weights) | {
            "false_alarms": share(weights, (verdicts == "covid") | readings.refused, ~covid),
            "misses": share(weights, (verdicts == "non-covid") | readings.refused, covid),
            "indeterminate": share(weights, verdicts == INDETERMINATE),
            "accepted": share(weights, ~readings.refused),
        }

    points = curve_points(covid, scored.probabilities[:, 0])
    return {
        **points,
        "slices": len(covid),
        "patients": len(set(readings.patients)),
        **bootstrap(readings.patients, measure),
    }


def _dice(samples: list[Sample], finder: LungFinder, classifier: Classifier) -> dict[str, Any]:
    """Over all pixels, for the outlines that the app draws: none where it finds no lung."""
    counts = []
    for sample in samples:
        grey = sample.grey()
        [lungs], drawn = finder.find([grey]), np.zeros((2, *grey.shape), np.uint8)
        if lungs.present:
            box = lungs.crop
            maps = classifier.score(prepare(grey, box, classifier.manifest.size)[None]).outlines
            assert maps is not None
            for layer, mask in zip(drawn, masks(maps[0], box.width, box.height), strict=True):
                box.cut(layer)[:] = mask
        truth = np.stack([read_mask(path, grey) for path in (sample.lung_mask, sample.opacity_mask)])
        counts.append([2 * (truth * drawn).sum(axis=(1, 2)), (truth + drawn).sum(axis=(1, 2))])
    twice_shared, sizes = np.array(counts).transpose(1, 2, 0)

    def measure(weights: Array) -> dict[str, Array]:
        return {part: weights @ twice_shared[i] / (weights @ sizes[i]) for i, part in enumerate(("lung", "opacity"))}

    patients = np.array([sample.patient for sample in samples])
    return {"patients": len(set(patients)), **bootstrap(patients, measure)}
