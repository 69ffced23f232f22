"""Keep a fit's state on disk, so that a killed run loses at most half a minute or an epoch."""

import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from groundglass.arrays import Array

SECONDS_BETWEEN_CHECKPOINTS = 30
History = dict[str, list[float]]


def final_history(path: Path) -> History | None:
    """The history of the fit whose checkpoint this is, if it finished."""
    finished, history = _state(path) if path.exists() else (False, {})
    return history if finished else None


def saved_arrays(path: Path) -> list[Array]:
    """A finished fit's weights. An unfinished one's are followed by the optimiser's state and the best weights."""
    with np.load(path) as saved:
        return [saved[f"arr_{i}"] for i in range(len(saved) - 1)]


def _state(path: Path) -> tuple[bool, History]:
    with np.load(path) as saved:
        finished, history = json.loads(str(saved["state"]))
    return finished, history


class Checkpoint:
    """A fit's state: its weights, its optimiser's, its history, its best epoch, and the plateau rules that follow."""

    def __init__(
        self, network: keras.Model, optimiser: keras.Optimizer, keep_best: bool, patience: int | None, path: Path
    ) -> None:
        self.network, self.optimiser, self.path = network, optimiser, path
        self.keep_best, self.patience = keep_best, patience
        self.history: History = {}
        self.best: list[Array] = []
        self.finished, self.saved_at = False, time.monotonic()
        if path.exists():
            self.history, arrays = _state(path)[1], saved_arrays(path)
            for variable, value in zip(self._variables(), arrays, strict=False):
                variable.assign(value)
            self.best = arrays[len(self._variables()) :]

    @property
    def epochs_done(self) -> int:
        return len(self.history.get("loss", []))

    @property
    def out_of_patience(self) -> bool:
        return self.patience is not None and self._stale >= self.patience

    @property
    def _stale(self) -> int:
        """Epochs since the least validation loss."""
        losses = np.nan_to_num(self.history.get("val_loss", [0]), nan=np.inf)
        return len(losses) - 1 - int(losses.argmin())

    def end_epoch(self, logs: dict[str, float]) -> None:
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)
        if self.keep_best and not self._stale:
            self.best = self.network.get_weights()
        if self.patience and 0 < self._stale == self.patience // 2:
            self.optimiser.learning_rate = self.optimiser.learning_rate * 0.2
        if time.monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            self._save()

    def finish(self) -> None:
        if self.best:
            self.network.set_weights(self.best)
        self.finished, self.best = True, []
        self._save()

    def _variables(self) -> list[Any]:
        return [*self.network.weights, *([] if self.finished else self.optimiser.variables)]

    def _save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial.npz")
        arrays = [*(variable.numpy() for variable in self._variables()), *self.best]
        np.savez(partial, *arrays, state=json.dumps([self.finished, self.history]))
        partial.replace(self.path)
        self.saved_at = time.monotonic()
