"""Train, evaluate and export the models that Groundglass serves."""

import groundglass  # noqa: F401 (sets the runtimes' environment before any module here imports them)
