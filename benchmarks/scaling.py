"""`python -m benchmarks.scaling FOLDER`: a study stretched to 300 and 3,000 slices, and uploads past the limits."""

import io
import sys
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pydicom
from pydicom import uid

from benchmarks.timing import seconds, worker
from groundglass.settings import Settings

ROUTE = "/api/v1/readings"


def originals_in(study: Path) -> Sequence[pydicom.Dataset]:
    return sorted(map(pydicom.dcmread, study.iterdir()), key=lambda dataset: dataset.ImagePositionPatient[2])


def saved(dataset: pydicom.Dataset) -> bytes:
    dataset.save_as(stream := io.BytesIO())
    return stream.getvalue()


def stretched(originals: Sequence[pydicom.Dataset], count: int) -> dict[str, bytes]:
    files = {}
    for i in range(count):
        dataset = originals[i * len(originals) // count]
        dataset.SOPInstanceUID, dataset.ImagePositionPatient = uid.generate_uid(), [0, 0, round(320 * i / count, 4)]
        files[f"{i}.dcm"] = saved(dataset)
    return files


def zipped(members: Iterable[tuple[str, bytes]], claimed: int = 0) -> dict[str, bytes]:
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
            archive.getinfo(name).file_size += claimed
    return {"scan.zip": stream.getvalue()}


def main(study: Path) -> None:
    originals = originals_in(study)
    times = {}
    for count in (300, 3000):
        with worker() as server:
            times[count] = seconds(server.poster(ROUTE, stretched(originals, count)), 3 if count == 300 else 1)
            print(f"{count} slices: {times[count]:.1f} s, peak {server.peak_megabytes:.0f} MB")
    print(f"Ten times the slices take {times[3000] / times[300]:.1f} times as long")

    limits, liar = Settings(), originals[0]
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
            before, time = server.peak_megabytes, seconds(server.poster(ROUTE, files, status), 1)
            print(f"{name}: refused in {time:.2f} s and {server.peak_megabytes - before:.0f} MB more")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
