"""Train, evaluate and export the models that Groundglass serves."""

import groundglass.models  # noqa: F401 (sets the runtimes' environment before any module here imports them)
