"""A result goes into the history before anyone is told of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.records import history
from groundglass.records.audit import Actor
from groundglass.web.deployed.monitoring import RESULTS
from groundglass.web.deployed.site import Site

if TYPE_CHECKING:
    from groundglass.pacs.instances import Instance


def keep(site: Site, actor: Actor, examined: Examined, fetched: Sequence["Instance"]) -> Result:
    """`fetched` is what came from the PACS, if the study did. Needs no request, so any thread may call it."""
    if fetched and site.settings.pacs_peer:
        from groundglass.pacs import keeping

        result = keeping.keep(site.database, actor, examined, fetched, site.settings.pacs_send_at_once)
    else:
        result = history.record(site.database, actor, examined)
    RESULTS.labels(*((result.model, result.verdict) if result.status == "read" else ("", result.reason))).inc()
    return result
