"""The optimiser for a trunk whose batch normalisation is folded in."""

from typing import Any

import keras
import numpy as np

from training.networks.resnet import FOLDED


class RelativeAdam(keras.optimizers.Adam):
    """Adam whose step for each pretrained filter is in proportion to that filter's size.

    Folding batch normalisation leaves filters whose sizes differ a thousandfold; one rate for all
    would wreck the small ones and never move the large.
    """

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self._scales = [
            8 * np.sqrt(np.square(variable.numpy()).mean(axis=(0, 1, 2)))
            if variable.path.startswith(FOLDED) and variable.name == "kernel"
            else np.float32(1)
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        super().update_step(gradient, variable, learning_rate * self._scales[self._get_variable_index(variable)])


def warm_cosine(peak: float, steps: int) -> RelativeAdam:
    warm_up = max(1, steps // 20)
    decay = max(1, steps - warm_up)
    rate = keras.optimizers.schedules.CosineDecay(peak / 20, decay, 0.01, warmup_target=peak, warmup_steps=warm_up)
    return RelativeAdam(rate, global_clipnorm=2.0)
