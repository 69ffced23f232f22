"""Run one of the published methods from start to report."""

from collections.abc import Callable
from typing import Any

from training.baselines import add_baselines
from training.methods.consensus import consensus
from training.methods.dvx import dvx
from training.methods.ednc import ednc
from training.methods.selection import select
from training.reports.figures import run_figures
from training.run import Run

METHODS: dict[str, Callable[[Run], None]] = {"select": select, "ednc": ednc, "dvx": dvx, "consensus": consensus}


def carry_out(run: Run) -> dict[str, Any]:
    METHODS[run.options.command](run)
    add_baselines(run)
    return run_figures(run)
