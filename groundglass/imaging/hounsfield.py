"""Tell from the values alone whether they are Hounsfield units, where no header vouches for them."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from groundglass.arrays import Array
from groundglass.errors import Reason, Refusal

PROBES = 7
PROBED_SIDE = 128
AIR, TISSUE = (-1100, -700), (-200, 200)
OFFSET_TISSUE = (900, 1150)
"""Where soft tissue lies in a scanner's stored values, before the intercept of −1024."""
LEAST_SHARE = 0.02
MOST_LABELS = 32


def require_hounsfield(slices: Sequence[Callable[[], Array]]) -> None:
    """Decodes a few of the slices. A CT of a body has air near −1000 and soft tissue near 0; all else is refused."""
    values = _sample(slices)
    air, tissue, offset = (np.mean((values >= low) & (values <= high)) for low, high in (AIR, TISSUE, OFFSET_TISSUE))
    if min(air, tissue) < LEAST_SHARE or offset > tissue / 4:
        message = f"The values are not Hounsfield units: {_likeness(values)}. Send the CT as the scanner gave it."
        raise Refusal(Reason.NO_HOUNSFIELD, message)


def _sample(slices: Sequence[Callable[[], Array]]) -> Array:
    samples = []
    for place in dict.fromkeys(int(len(slices) * (probe + 0.5) / PROBES) for probe in range(PROBES)):
        with contextlib.suppress(Refusal):
            image = slices[place]()
            rows, columns = (max(1, side // PROBED_SIDE) for side in image.shape)
            samples.append(image[::rows, ::columns].flatten())
    if not samples:
        raise Refusal(Reason.DAMAGED)
    return np.concatenate(samples)


def _likeness(values: Array) -> str:
    # Padding, and what was not a number, says nothing.
    values = values[values > AIR[0]] if values.max() > AIR[0] else values
    if len(np.unique(values)) <= MOST_LABELS:
        return "there are so few that this looks like a mask"
    if np.abs(values).max() < 20:
        return "they look normalised"
    if values.min() >= 0 and values.max() <= 255:
        return "they look windowed to 0–255"
    return "air is not near −1000 with soft tissue near 0, as in an MR image, or a CT that was shifted or clipped"
