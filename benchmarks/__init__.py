"""Timings, as ratios from one run. docs/speed.md has the commands and the figures."""

import groundglass.models  # noqa: F401 (sets the runtimes' environment before any module here imports them)
