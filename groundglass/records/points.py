"""One reading at each of its operating points."""

from dataclasses import replace

from groundglass.reading.results import Reading


def at_each_point(reading: Reading) -> dict[str, Reading]:
    """By the point's name, its own first."""
    decisions = (reading.operating_point, *reading.operating_points)
    return {
        decision.name: replace(reading, operating_point=decision, verdict=decision.verdict, summary=decision.summary)
        for decision in decisions
    }
