"""What a researcher is told when a run cannot start."""

from groundglass.errors import ChoiceError


class TrainingError(ChoiceError):
    """The data or the options cannot be used; the message says what to change."""


class WeightsUnavailable(TrainingError):
    """A backbone's ImageNet weights cannot be had."""
