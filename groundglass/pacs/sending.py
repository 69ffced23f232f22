"""Send released results to the configured peer, by C-STORE or STOW-RS.

The files were made once and stored, so a second try sends the very same instances.
"""

import io
import logging
from functools import partial
from urllib.parse import unquote

from pydantic import AnyUrl
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE
from pynetdicom.status import code_to_category

from groundglass.chores import Chore
from groundglass.errors import PeerError
from groundglass.pacs.dicomweb import connected
from groundglass.records import deliveries
from groundglass.records.database import Database
from groundglass.settings import Settings

log = logging.getLogger(__name__)
SECONDS = 20


def chore(database: Database, settings: Settings) -> Chore:
    return Chore(partial(send_due, database, settings), seconds=1)


def send_due(database: Database, settings: Settings) -> None:
    """A peer that takes no segmentations still gets the other files."""
    assert settings.pacs_peer
    while claimed := deliveries.claim(database):
        (key, files), trouble = claimed, None
        for name, content in files.items():
            try:
                send(dcmread(io.BytesIO(bytes(content))), settings.pacs_peer, settings.pacs_title)
                deliveries.file_sent(database, key, name)
            except PeerError as error:
                trouble = str(error)
        deliveries.finish(database, key, trouble)
        log.log(logging.WARNING if trouble else logging.INFO, trouble or "sent", extra={"reading": key})


def send(result: Dataset, peer: AnyUrl, title: str) -> None:
    """Returns only if the peer says that it has stored it."""
    if peer.scheme == "dicom":
        _c_store(result, peer, title)
    else:
        _stow(result, peer)


def _stow(result: Dataset, peer: AnyUrl) -> None:
    """The status proves nothing: a failure may come as 202, and a proxy's login page as 200."""
    with connected(peer) as client:
        answer = client.store_instances([result])
        stored, failed = (answer.get(keyword) or [] for keyword in ("ReferencedSOPSequence", "FailedSOPSequence"))
        if failed or result.SOPInstanceUID not in [item.get("ReferencedSOPInstanceUID") for item in stored]:
            raise PeerError(f"The PACS did not confirm that it stored the {result.SOPClassUID.name} object.")


def _c_store(result: Dataset, peer: AnyUrl, title: str) -> None:
    entity = AE(title)
    entity.connection_timeout, entity.acse_timeout, entity.dimse_timeout = 5, SECONDS, SECONDS
    entity.add_requested_context(result.SOPClassUID, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        host, called = str(peer.host).strip("[]"), unquote(peer.username or "")
        association = entity.associate(host, peer.port or 104, ae_title=called)
    except OSError:
        raise PeerError("The PACS cannot be reached.") from None
    if association.rejected_contexts:
        raise PeerError(f"The PACS does not take {result.SOPClassUID.name} objects.")
    if not association.is_established:
        raise PeerError(f"The PACS turned {title} away." if association.is_rejected else "The PACS cannot be reached.")
    try:
        status = association.send_c_store(result).get("Status")
    finally:
        association.release()
    if status is None or code_to_category(status) not in ("Success", "Warning"):
        raise PeerError("The PACS did not answer." if status is None else f"The PACS answered {status:04X}.")
