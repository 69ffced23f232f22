"""A loaded network, as every runtime hands it over."""

from collections.abc import Callable

from groundglass.arrays import Array

Network = Callable[[Array], dict[str, Array]]
"""Takes images × size × size grey levels and gives float32 outputs by name. Safe to share between threads."""
MOST_AT_ONCE = 8
"""Slices. One process's Python cannot feed more, and each costs memory."""
