"""The rows of the table that `python -m benchmarks` prints."""

HEADING = "| Work | Time | As fast as |\n|---|---|---|"


def row(work: str, ours: float, *against: tuple[str, float]) -> None:
    ratios = ", ".join(f"{theirs / ours:.{1 + (theirs < 2 * ours)}f}× {name}" for name, theirs in against)
    print(f"| {work} | {ours:.3g} s | {ratios} |", flush=True)


def memory_row(work: str, megabytes: float) -> None:
    print(f"| {work} | {megabytes:.0f} MB | |", flush=True)
