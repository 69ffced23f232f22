"""Names for the array types that pass between packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Grey = NDArray[np.uint8]
"""Rows by columns, 0 to 255, in the lung window."""
