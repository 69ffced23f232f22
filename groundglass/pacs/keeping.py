"""Put a study from a PACS into the history, whether the PACS sent it or a clinician fetched it."""

from collections.abc import Sequence

from groundglass.errors import Missing
from groundglass.pacs.instances import Instance, arrival_of, behind
from groundglass.pacs.results import Files, with_results, with_results_by_point
from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.records import arrivals, deliveries, history, scans
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import Outgoing


def keep(
    database: Database,
    actor: Actor,
    examined: Examined,
    instances: Sequence[Instance],
    at_once: bool,
    scan: scans.Rows | None = None,
) -> Result:
    """With its DICOM results, which wait for a clinician's release unless they go `at_once`."""
    examined, files = with_results_by_point(examined, every_point=not at_once)
    arrival = arrival_of(behind(examined, instances))
    return arrivals.record(database, actor, examined, Outgoing(files, at_once, scan), arrival)


def results_of(database: Database, actor: Actor, key: str) -> Files:
    """An entry's DICOM results: those that were made for the PACS, or else new ones from the scan that it keeps."""
    if files := deliveries.download(database, actor, key):
        return files
    with history.opened(database, actor, key) as (session, entry):
        result = history.result_of(session, entry)
    if result.status == "refused" or not (examined := scans.examined(database, result)):
        raise Missing("The history does not have this reading's slices. Read the scan again.")
    noted, files = with_results(examined)
    if not files and noted.result.status == "read":
        raise Missing(noted.result.notes[-1])
    history.note_export(database, actor, key, "dicom")
    return files
