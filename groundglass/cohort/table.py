"""Results as a table in a terminal."""

from collections.abc import Iterable, Iterator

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
        yield from (f"  {note}" for note in (result.operating_point.doubt, *result.notes) if note)
    yield from (f"  skipped {item.file}: {item.message}" for item in result.skipped)
