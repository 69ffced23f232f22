"""A result goes into the history before anyone is told of it."""

from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.records import history
from groundglass.records.audit import Actor
from groundglass.web.deployed.monitoring import RESULTS
from groundglass.web.deployed.site import Site


def keep(site: Site, actor: Actor, examined: Examined, from_pacs: bool) -> Result:
    """Needs no request, so any thread may call it."""
    outgoing = None
    if from_pacs and site.settings.pacs_peer:
        from groundglass.pacs.results import with_results

        examined, files = with_results(examined)
        outgoing = history.Outgoing(files, site.settings.pacs_send_at_once)
    result = history.record(site.database, actor, examined, outgoing)
    RESULTS.labels(*((result.model, result.verdict) if result.status == "read" else ("", result.reason))).inc()
    return result
