"""Groundglass reads chest CT for COVID-19."""

from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Reader", "Reading", "Refused", "Volume", "compare", "read", "reject", "report"]

if TYPE_CHECKING:
    from groundglass.api import Reader, Reading, Refused, Volume, compare, read, reject, report
else:

    def __getattr__(name: str) -> object:
        """The API is imported when it is first used, so that importing the package costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from groundglass import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
