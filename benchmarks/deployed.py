"""The table's rows for one deployed worker, with the default settings."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.server import API, Worker, worker
from benchmarks.studies import Files
from benchmarks.table import memory_row, row
from benchmarks.timing import seconds

CLIENTS = 8


def readings(files: Files, *against: tuple[str, float]) -> float:
    """Gives the API's time."""
    with worker() as server:
        routes = {"The API": API, "The page": "/predict/live", "The page's plain form": "/predict"}
        times = {name: server.seconds(server.poster(route, files)) for name, route in routes.items()}
        for name, ours in times.items():
            row(f"{name}, deployed", ours, *against)
        memory_row("A worker's peak memory, decoders included", server.peak_megabytes)
        _history(server, times["The API"])
        post = server.poster(API, files)

        def everyone() -> None:
            with ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(lambda _: post(), range(CLIENTS)))

        row(f"{CLIENTS} clients at once, each study", server.seconds(everyone, 1) / CLIENTS, ("one", times["The API"]))
    return times["The API"]


def length(files: Files, *against: tuple[str, float], dicom: bool = False) -> None:
    """On a new worker, so that the peak is this study's."""
    with worker() as server:
        server.poster(API, dict(list(files.items())[len(files) // 2 :][:8]))()
        ours = server.seconds(server.poster(API, files), 1 if dicom else 3)
        server.settle()
        row(f"**{len(files):,} slices** by the API, in {server.peak_megabytes:.0f} MB", ours, *against)
        if dicom:
            made = server.seconds(server.poster("/predict/dicom", files), 1)
            row(f"The same with DICOM results, in {server.peak_megabytes:.0f} MB", made, ("without", ours))


def _history(server: Worker, reading: float) -> None:
    def get(route: str) -> None:
        server.session.get(server.url + route).raise_for_status()

    server.settle()
    entry = f"/history/{server.session.get(server.url + API).json()['readings'][0]['id']}"
    pages = {"list": "/history", "entry": entry, "slices for the viewer": f"{entry}/planes"}
    for name, route in (pages | {"DICOM results": f"{entry}/dicom"}).items():
        row(f"The history's {name}", seconds(partial(get, route), 3), ("a reading by the API", reading))
