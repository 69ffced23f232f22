"""Choose among the ideas by how well each carries over to a source that it was not trained on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from groundglass.arrays import Array
from groundglass.imaging.crop import prepare
from groundglass.reading.lungs import LungFinder
from training.default import scanners
from training.default.examples import Example
from training.default.reader import Recipe, train_reader
from training.hub import Tensors
from training.samples import Sample

SIZE = 160
IDEAS = {
    "scanners": ("Imitated kernels, dose, thickness and JPEG", Recipe()),
    "painted": ("Painted opacities, tumours and haze", Recipe()),
    "model_labelled": ("Painted, and model-labelled opacity masks", Recipe(painted=True)),
    "outside_masked": ("Painted, and the outside of the lungs masked", Recipe(painted=True)),
    "faint": ("Painted, and faint, small and faded opacities", Recipe(painted=True)),
    "thick": ("Painted, and neighbours averaged into thick slices", Recipe(painted=True)),
}
"""Each idea's title, and the recipe that it is added to and compared with."""
TOLERANCE = 0.025
"""Short trials on a few patients are noisy, and each idea guards against shifts that validation data cannot
show, so one is dropped only when it loses more merit than this."""
HELD_OUT = {"ucsd": ("train", "val"), "sars-cov-2": ("val",)}
HEALTHY = ("iq-oth-nccd", "tcia-volumes")
MASKED = ("medseg-volumes", "coronacases")


@dataclass(frozen=True)
class Trial:
    title: str
    auc: dict[str, float]
    """On each source of HELD_OUT, by a network that never saw it."""
    false_alarms: float
    misses: float
    noisy_false_alarms: float
    noisy_misses: float

    @property
    def merit(self) -> float:
        errors = ((self.false_alarms, self.misses), (self.noisy_false_alarms, self.noisy_misses))
        return float(np.mean([*self.auc.values(), *(1 - np.mean(errors, axis=1))]))


def run_trials(
    examples: Sequence[Example],
    validation: Sequence[Sample],
    finder: LungFinder,
    imagenet: Tensors,
    steps: int,
    seed: int,
    folder: Path,
) -> tuple[Recipe, list[Trial]]:
    """The recipe of all the ideas that hold up against their controls, and every trial."""
    candidates = [*validation, *(e.sample for e in examples if "train" in HELD_OUT.get(e.sample.source, ()))]
    clean, noisy, sources, covid = _cropped(candidates, finder)

    @cache
    def trial(recipe: Recipe) -> Trial:
        auc, errors = {}, []
        for source in HELD_OUT:
            run = folder / "-".join(["without", source, *(name for name in IDEAS if getattr(recipe, name))])
            if not (run / "scores.json").exists():
                others = [example for example in examples if example.sample.source != source]
                network = train_reader(others, recipe, imagenet, SIZE, steps, seed, run)
                scores = [expit(network.predict(x, verbose=0)["members"]).mean(axis=1).tolist() for x in (clean, noisy)]
                (run / "scores.json").write_text(json.dumps(scores))
            plain, degraded = (np.array(part) for part in json.loads((run / "scores.json").read_text()))
            auc[source] = float(roc_auc_score(covid[sources == source], plain[sources == source]))
            volumes = np.isin(sources, HEALTHY + MASKED)
            well, ill = np.isin(sources, HEALTHY)[volumes], (np.isin(sources, MASKED) & covid)[volumes]
            errors.append(
                [rate for p in (plain[volumes], degraded) for rate in (np.mean(p[well] >= 0.5), np.mean(p[ill] < 0.5))]
            )
        return Trial("One crop for all sources, and the public masks", auc, *np.mean(errors, axis=0).tolist())

    trials, kept = [trial(Recipe())], {}
    for name, (title, control) in IDEAS.items():
        trials.append(replace(trial(replace(control, **{name: True})), title=title))
        kept[name] = trials[-1].merit > trial(control).merit - TOLERANCE
    return Recipe(**kept), trials


def _cropped(samples: Sequence[Sample], finder: LungFinder) -> tuple[Array, Array, Array, Array]:
    """The public slices were shrunk, which smoothed them, so the volumes are also scored as a low dose shows them."""
    kept, clean, noisy, rng = [], [], [], np.random.default_rng(0)
    for sample in samples:
        grey = sample.grey()
        [lungs] = finder.find([grey])
        if lungs.present:
            kept.append(sample)
            clean.append(prepare(grey, lungs.crop, SIZE))
            if sample.source in HEALTHY + MASKED:
                grain = scanners.blur(rng.standard_normal(grey.shape), 0.6)
                noisy.append(prepare(scanners.to_grey(grey + grain * (10 / grain.std())), lungs.crop, SIZE))
    sources, covid = np.array([s.source for s in kept]), np.array([s.label == "covid" for s in kept])
    return np.stack(clean)[..., None], np.stack(noisy)[..., None], sources, covid
