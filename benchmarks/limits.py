"""`python -m benchmarks.limits FOLDER`: how soon, and at what cost, uploads past the limits are refused."""

import sys
from pathlib import Path

from benchmarks.server import API, worker
from benchmarks.studies import originals_in, saved, zipped
from benchmarks.timing import seconds
from groundglass.settings import Settings


def main(study: Path) -> None:
    limits, liar = Settings(), originals_in(study)[0]
    liar.Rows = liar.Columns = 4000
    within = saved(liar)
    liar.Rows = liar.Columns = 60_000
    refusals = {
        "Too many files in a form": ({str(i): b"x" for i in range(2 * limits.max_files)}, 413),
        "Too many files in a zip": (zipped((str(i), b"") for i in range(7 * limits.max_files)), 413),
        "Too many unpacked bytes": (zipped([("a", b"x")], claimed=limits.max_unpacked_bytes), 413),
        "Too many pixels": ({"a": saved(liar)}, 413),
        "Pixels that the file does not hold": ({"a": within}, 422),
    }
    for name, (files, status) in refusals.items():
        with worker() as server:
            before, time = server.peak_megabytes, seconds(server.poster(API, files, status), 1)
            print(f"{name}: refused in {time:.2f} s and {server.peak_megabytes - before:.0f} MB more")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
