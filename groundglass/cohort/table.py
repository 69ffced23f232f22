"""Results in a terminal: as a table, or as reports."""

from collections.abc import Iterable, Iterator, Sequence

from groundglass.reading.comparison import prior_of
from groundglass.reading.report import overview, report, severity
from groundglass.reading.results import Result

ROW = "{:<{width}}  {:<13}  {:<11}  {:<7}  {:<6}  {}"


def lines(results: Iterable[Result], width: int) -> Iterator[str]:
    width, small_print = max(width, len("Source")), []
    for number, result in enumerate(results):
        if number == 0:
            yield ROW.format("Source", "Verdict", "Probability", "Opacity", "Unread", "Finding", width=width)
        yield from map(printable, _rows(result, width))
        if result.status == "read":
            small_print = ["", result.meaning, result.small_print]
    yield from small_print


def reports(results: Sequence[Result]) -> Iterator[str]:
    """Of one upload. A study is compared with the same patient's study before it."""
    for result in results:
        if result.status == "refused":
            yield printable(f"{result.source} was refused. {result.message} ({result.reason})")
        else:
            yield from map(printable, report(result, prior_of(result, results)).text.splitlines())
        yield ""


def printable(line: str) -> str:
    """A file's name must not be able to move the cursor or start a row of its own."""
    return "".join(char if char.isprintable() else "?" for char in line)


def _rows(result: Result, width: int) -> Iterator[str]:
    if result.status == "refused":
        yield ROW.format(result.source, "refused", "", "", "", f"{result.message} ({result.reason})", width=width)
    else:
        probability, opacity = f"{result.probabilities[result.positive]:.2f}", f"{result.involvement_percent}%"
        yield ROW.format(
            result.source, result.verdict, probability, opacity, result.unread_images, result.summary, width=width
        )
        notes = (result.operating_point.doubt, f"{overview(result)} {severity(result)}".strip(), *result.notes)
        yield from (f"  {note}" for note in notes if note)
    yield from (f"  skipped {item.file}: {item.message}" for item in result.skipped)
