"""Run one of the published methods from start to report."""

from collections.abc import Callable
from typing import Any

from training.recipes.papers.baselines import baselines
from training.recipes.papers.consensus import consensus
from training.recipes.papers.dvx import dvx
from training.recipes.papers.ednc import ednc
from training.recipes.papers.figures import run_figures
from training.recipes.papers.run import Results, Run
from training.recipes.papers.selection import select

METHODS: dict[str, Callable[[Run], Results]] = {"select": select, "ednc": ednc, "dvx": dvx, "consensus": consensus}


def carry_out(run: Run) -> dict[str, Any]:
    """The figures of its report."""
    results = METHODS[run.options.command](run)
    return run_figures(results.run, [*results.outcomes, *baselines(results.run)])
