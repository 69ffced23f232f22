"""`python -m benchmarks.findings FOLDER...`: how much the findings and the report add to a study's reading."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.timing import seconds
from groundglass.imaging.files import Spool, files_at
from groundglass.reading.findings import totalled
from groundglass.reading.lesions import find_lesions
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.report import report
from groundglass.reading.study import Examined
from groundglass.settings import Settings

MOST = 0.1


def examine(reader: Reader, study: Path) -> Examined:
    with Spool() as spool:
        return next(reader.examine(study.name, files_at(study), Choices(), spool))


def findings_of(examined: Examined) -> None:
    """All that a reading does for them, again: the lesions, each slab's part in them, the totals and the prose."""
    assert examined.scan and examined.result.status == "read"
    for slab in find_lesions(examined.scan, hounsfield=True).scan.slabs:
        if slab.score:
            slab.score.masks.lesion_percents()
            slab.score.masks.outlines()
    report(totalled(examined.result))


def main(studies: list[Path]) -> None:
    reader, shares = Reader(Settings(), "default"), []
    print("| Study | Slices | Lesions | Reading | Findings | Added |\n|---|---|---|---|---|---|")
    for study in studies:
        examined = examine(reader, study)
        assert examined.result.status == "read"
        whole, own = (
            seconds(partial(examine, reader, study), warm_up=False),
            seconds(partial(findings_of, examined), 15),
        )
        shares.append(own / (whole - own))
        counts = f"{len(examined.result.slices)} | {len(examined.result.lesions or ())}"
        print(f"| {study.name} | {counts} | {whole:.2f} s | {own:.3f} s | {shares[-1]:.1%} |", flush=True)
    if max(shares) >= MOST:
        sys.exit(f"The findings add {MOST:.0%} or more.")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
