"""A run's outcomes as plain values: what report.json holds and report.html shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from training.data.splits import BY_IMAGE, BY_PATIENT, PROTOCOLS, UNSEEN_SITE
from training.data.survey import Corpus
from training.evaluation.metrics import Scored, summarise
from training.evaluation.rendering import machine
from training.recipes.papers.baselines import HISTOGRAM, THUMBNAIL
from training.recipes.papers.published import ET_NET_FOLDS, paper_of
from training.recipes.papers.run import Outcome, Run

CLOSE = 0.05
NOT_MEASURED = {
    BY_IMAGE: "By image was not measured: there are too few images.",
    BY_PATIENT: "By patient was not measured: there are too few patients. Figures by image are usually too good.",
    UNSEEN_SITE: "No unseen site was measured, so nothing here says how the models do elsewhere. Give --unseen.",
}
BY_IMAGE_ALONE = "Only splits by image were made, and no model was exported. Figures by image are usually too good."


def protocol_figures(corpus: Corpus, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """One model's figures under each protocol. The unseen site is scored by the models trained by patient."""

    def scored(indices: Any, probabilities: Any) -> Scored:
        return Scored(corpus.labels[indices], corpus.patients[indices], probabilities, corpus.positive)

    splits = {
        protocol: [scored(o.split.test, o.test) for o in outcomes if o.split.protocol == protocol]
        for protocol in (BY_IMAGE, BY_PATIENT)
    }
    if corpus.unseen.any():
        splits[UNSEEN_SITE] = [
            scored(corpus.unseen, o.unseen) for o in outcomes if o.split.protocol == outcomes[0].split.protocol
        ]
    return {protocol: summarise(own, corpus.classes) for protocol, own in splits.items() if own}


def run_figures(run: Run, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    by_model = defaultdict(list)
    for outcome in outcomes:
        by_model[outcome.model].append(outcome)
    # Ensembles first, baselines last.
    names = sorted(by_model, key=lambda name: (not by_model[name][0].members, name in (HISTOGRAM, THUMBNAIL)))
    models = {name: _model_figures(run, name, by_model[name]) for name in names}
    protocols = [p for p in NOT_MEASURED if any(p in model["protocols"] for model in models.values())]
    paper = paper_of(run.options)
    return {
        "title": f"groundglass-train {run.options.command}",
        "options": asdict(run.options),
        "machine": machine(run.runtime),
        "classes": run.corpus.classes,
        "positive": run.corpus.classes[run.corpus.positive],
        "data": {
            f"{source}: {label}": n
            for (source, label), n in sorted(Counter((s.source, s.label) for s in run.corpus.samples).items())
        },
        "problems": run.corpus.problems,
        "warnings": [*_shortcuts(models, protocols), *_not_measured(protocols, run.options.protocol)],
        "notes": run.notes,
        "protocols": protocols,
        "models": models,
        "published": asdict(paper) if paper else None,
        "mann_whitney": _comparisons(models, run.options.command),
    }


def mann_whitney(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return round(float(np.nan_to_num(mannwhitneyu(ours, theirs).pvalue, nan=1)), 4)


def _model_figures(run: Run, name: str, outcomes: list[Outcome]) -> dict[str, Any]:
    first, folder = outcomes[0], outcomes[0].exported
    epochs = [seconds for outcome in outcomes for seconds in outcome.history.get("seconds", [])]
    return {
        "protocols": protocol_figures(run.corpus, outcomes),
        "validation_accuracy": round(
            float(np.mean([run.accuracy(o) for o in outcomes if o.split.protocol == first.split.protocol])), 4
        ),
        "members": [{"protocol": o.split.protocol, "weights": o.members} for o in outcomes if o.members],
        "epochs": [len(outcome.history["loss"]) for outcome in outcomes if outcome.history],
        "learning_curves": {
            o.split.protocol: _finite(o.history) for o in outcomes if o.history and o.split.repeat == 0
        },
        "seconds_an_epoch": round(float(np.median(epochs)), 3) if epochs else None,
        "seconds_to_train": round(first.seconds[0] if first.seconds else sum(first.history.get("seconds", [])), 1)
        or None,
        "seconds_an_image": round(first.seconds[1], 5) if first.seconds else None,
        "trainable_parameters": first.parameters,
        "exported_as": folder.name if folder else None,
        "megabytes": round(sum(file.stat().st_size for file in folder.iterdir()) / 1e6, 1) if folder else None,
    }


def _finite(history: dict[str, list[float]]) -> dict[str, list[float | None]]:
    return {
        name: [round(value, 4) if np.isfinite(value) else None for value in values] for name, values in history.items()
    }


def _not_measured(protocols: list[str], asked: str) -> list[str]:
    if asked == "by-image":
        return [BY_IMAGE_ALONE]
    wanted = (*PROTOCOLS[asked], UNSEEN_SITE)
    return [text for protocol, text in NOT_MEASURED.items() if protocol in wanted and protocol not in protocols]


def _shortcuts(models: dict[str, Any], protocols: list[str]) -> list[str]:
    warnings = []
    for protocol in protocols:
        accuracy = {
            name: m["protocols"][protocol]["metrics"]["accuracy"]["value"]
            for name, m in models.items()
            if protocol in m["protocols"]
        }
        baseline = max((HISTOGRAM, THUMBNAIL), key=accuracy.__getitem__)
        rivals = [
            name
            for name in accuracy
            if name not in (HISTOGRAM, THUMBNAIL) and accuracy[name] - accuracy[baseline] < CLOSE
        ]
        if rivals:
            named = ", ".join(f"{name} ({accuracy[name]:.1%})" for name in rivals)
            warnings.append(
                f"{protocol.capitalize()}, the {baseline.lower()} sees no anatomy and scores {accuracy[baseline]:.1%}. "
                f"That is within {CLOSE * 100:.0f} points of, or above, {named}: "
                "those figures are no evidence of reading the lungs."
            )
    return warnings


def _comparisons(models: dict[str, Any], command: str) -> list[dict[str, Any]]:
    """The first model against each other one, on the accuracies of their splits."""
    first, *others = models
    rows = []
    for protocol in (BY_IMAGE, BY_PATIENT):
        folds = {
            name: m["protocols"][protocol]["accuracy_by_split"]
            for name, m in models.items()
            if protocol in m["protocols"]
        }
        rivals = {name: folds[name] for name in others if name in folds}
        if command == "dvx" and protocol == BY_IMAGE:
            rivals["ET-NET, as published on SARS-CoV-2"] = ET_NET_FOLDS
        if len(folds.get(first, ())) > 1:
            rows += [
                {"protocol": protocol, "model": first, "against": name, "p": mann_whitney(folds[first], theirs)}
                for name, theirs in rivals.items()
            ]
    return rows
