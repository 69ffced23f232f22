"""Tell a damaged file from a fault of the machine that reads it."""

from collections.abc import Iterator
from contextlib import contextmanager

from groundglass.errors import Reason, Refusal, SetupError, machine_fault


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Wraps a parser or a codec. Those answer broken bytes with any exception, whose text may quote the file.

    A fault of the machine passes through, even where the library has wrapped it in an error of its own.
    """
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        if cause := _cause_elsewhere(error):
            raise cause from None
        raise Refusal(Reason.DAMAGED) from None


def _cause_elsewhere(error: BaseException | None) -> BaseException | None:
    while error is not None:
        if isinstance(error, Refusal | SetupError) or machine_fault(error):
            return error
        error = error.__cause__ or error.__context__
    return None
