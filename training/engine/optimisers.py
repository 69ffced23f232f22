"""The optimisers. The papers' two take each step in one of TensorFlow's kernels, where Keras chains twenty."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from training.networks.resnet import FOLDED


class Adam(keras.optimizers.Adam):
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


class RMSprop(keras.optimizers.RMSprop):
    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        # The kernel writes each step here, even with no momentum.
        self._steps = self.add_optimizer_variables(variables, "step")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        tf.raw_ops.ResourceApplyRMSProp(
            var=variable.handle,
            ms=self._velocities[index].value.handle,
            mom=self._steps[index].value.handle,
            lr=learning_rate,
            rho=self.rho,
            momentum=self.momentum,
            epsilon=self.epsilon,
            grad=gradient,
        )


OPTIMISERS = {"Adam": Adam, "RMSprop": RMSprop}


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
