"""Groundglass reads chest CT for COVID-19."""

import os
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Reader", "Reading", "Refused", "Volume", "read"]

# The runtimes read these as they are imported, which is always after this package.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

if TYPE_CHECKING:
    from groundglass.api import Reader, Reading, Refused, Volume, read
else:

    def __getattr__(name: str) -> object:
        """The API is imported when it is first used, so that importing the package costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from groundglass import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
