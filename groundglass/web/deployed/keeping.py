"""A result goes into the history before anyone is told of it."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from groundglass.errors import Refusal, SetupError
from groundglass.reading.planes import Planes
from groundglass.reading.results import Result
from groundglass.reading.study import Examined
from groundglass.records import history, scans
from groundglass.records.audit import Actor
from groundglass.web.deployed.monitoring import RESULTS
from groundglass.web.deployed.site import Site

if TYPE_CHECKING:
    from groundglass.pacs.instances import Instance


log = logging.getLogger(__name__)


def keep(
    site: Site,
    actor: Actor,
    examined: Examined,
    fetched: Sequence["Instance"],
    planes: Planes | None,
    later: Callable[[Callable[[], None]], None],
) -> Result:
    """`fetched` is what came from the PACS, if the study did. Needs no request, so any thread may call it.

    Storing the slices is left for `later`, so that the verdict does not wait for it.
    """
    if to_release := bool(fetched and site.settings.pacs_peer):
        from groundglass.pacs import keeping

        result = keeping.keep(site.database, actor, examined, fetched, site.settings.pacs_send_at_once)
    else:
        result = history.record(site.database, actor, examined)
    if planes and (site.settings.viewer_days or to_release):
        later(partial(_store, site, str(result.id), planes))
    RESULTS.labels(*((result.model, result.verdict) if result.status == "read" else ("", result.reason))).inc()
    return result


def _store(site: Site, key: str, planes: Planes) -> None:
    """Nobody is left to tell but the log. The entry has its key slices."""
    try:
        scans.store(site.database, key, planes)
    except (SetupError, OSError, Refusal) as error:
        log.warning("A reading's slices could not be kept (%s).", type(error).__name__, extra={"reading": key})
