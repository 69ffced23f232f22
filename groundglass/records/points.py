"""One reading at each of its operating points."""

from groundglass.reading.findings import at_point
from groundglass.reading.results import Reading


def at_each_point(reading: Reading) -> dict[str, Reading]:
    """By the point's name, its own first."""
    decisions = (reading.operating_point, *reading.operating_points)
    return {decision.name: at_point(reading, decision) for decision in decisions}
