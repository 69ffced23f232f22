"""Put a study from a PACS into the history, whether the PACS sent it or a clinician fetched it."""

from collections.abc import Sequence

from groundglass.pacs.instances import Instance, arrival_of, behind
from groundglass.pacs.results import with_results_by_point
from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.records import arrivals
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import Outgoing


def keep(database: Database, actor: Actor, examined: Examined, instances: Sequence[Instance], at_once: bool) -> Result:
    """With its DICOM results, which wait for a clinician's release unless they go `at_once`."""
    examined, files = with_results_by_point(examined, every_point=not at_once)
    return arrivals.record(database, actor, examined, Outgoing(files, at_once), arrival_of(behind(examined, instances)))
