"""The C-ECHO and C-STORE server."""

import io
import logging
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.filewriter import write_file_meta_info
from pynetdicom import AE, build_context, evt
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from groundglass.errors import Refusal, SetupError
from groundglass.imaging.damage import refusing_damage
from groundglass.imaging.dicom.codecs import CODECS
from groundglass.imaging.dicom.frames import CT_CLASSES
from groundglass.imaging.dicom.header import NATIVE, read_header
from groundglass.imaging.files import Spool, files_at
from groundglass.imaging.unpacking import Unpacker
from groundglass.pacs.spool import PacsSpool
from groundglass.settings import Settings

log = logging.getLogger(__name__)
SYNTAXES = (*NATIVE, uid.DeflatedExplicitVRLittleEndian, *CODECS)
STORED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
ANYONE = "*"


def serve(settings: Settings, spool: PacsSpool) -> AE:
    """Returns once it listens."""
    entity = AE(settings.pacs_title)
    entity.require_calling_aet = [] if ANYONE in settings.pacs_callers else list(settings.pacs_callers)
    entity.maximum_associations, entity.maximum_pdu_size = 32, 2**20
    entity.add_supported_context(Verification)
    handlers = [
        (evt.EVT_REQUESTED, _negotiate),
        (evt.EVT_SOP_COMMON, _count_as_storage),
        (evt.EVT_REJECTED, _rejected),
        (evt.EVT_C_STORE, _store, [spool, settings]),
    ]
    try:
        entity.start_server((settings.pacs_host, settings.pacs_port), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
    except OSError as error:
        raise SetupError(f"Cannot listen on {settings.pacs_host}:{settings.pacs_port}: {error.strerror}.") from None
    return entity


def header_of(path: Path, settings: Settings) -> Dataset:
    """Raises a refusal for a damaged file."""
    with Spool() as scratch, refusing_damage():
        return read_header(next(files_at(path)), Unpacker(settings, scratch)).dataset


def _negotiate(event: evt.Event) -> None:
    """Take the syntax that the sender prefers: it is the one that the images are in, so nothing is transcoded.

    Other kinds of object are taken too, or a PACS that forwards a whole study would fail on its dose report.
    """
    offered: dict[uid.UID, list[uid.UID]] = {}
    for context in event.assoc.requestor.requested_contexts:
        kind = uid.UID(context.abstract_syntax or "")
        if kind == Verification or issubclass(uid_to_service_class(kind), StorageServiceClass) or _is_unlisted(kind):
            usable = [syntax for syntax in context.transfer_syntax if syntax in SYNTAXES or kind not in CT_CLASSES]
            offered.setdefault(kind, []).extend(usable)
    contexts = [build_context(kind, list(dict.fromkeys(syntaxes) or NATIVE)) for kind, syntaxes in offered.items()]
    event.assoc.acceptor.supported_contexts = contexts


def _is_unlisted(kind: uid.UID) -> bool:
    """A storage class that pynetdicom does not know: a private one, a retired one, or one newer than it."""
    return (
        kind.is_valid and uid_to_service_class(kind) is ServiceClass and (not kind.keyword or "Storage" in kind.keyword)
    )


def _count_as_storage(event: evt.Event) -> dict[uid.UID, SOPClassCommonExtendedNegotiation]:
    """Or pynetdicom would abort on such an object. Unlike `register_uid`, this holds for one association only."""
    items = {}
    for kind in (uid.UID(context.abstract_syntax or "") for context in event.assoc.requestor.requested_contexts):
        if _is_unlisted(kind):
            items[kind] = item = SOPClassCommonExtendedNegotiation()
            item.sop_class_uid, item.service_class_uid = kind, StorageServiceClass.uid
    return items


def _rejected(event: evt.Event) -> None:
    caller = event.assoc.requestor
    log.warning("Turned away %r at %s. Is it in GROUNDGLASS_PACS_CALLERS?", caller.ae_title, caller.address)


def _store(event: evt.Event, spool: PacsSpool, settings: Settings) -> int:
    """Only CT is kept. Our own results are not CT, so they are never read again."""
    if event.context.abstract_syntax not in CT_CLASSES:
        return STORED
    write_file_meta_info(meta := io.BytesIO(), event.file_meta)  # type: ignore[arg-type]
    try:
        written = spool.write([bytes(128), b"DICM", meta.getvalue(), event.encoded_dataset(include_meta=False)])
        try:
            with refusing_damage():
                study = str(header_of(written, settings).StudyInstanceUID)
            spool.accept(
                written, event.assoc.requestor.ae_title, study, str(event.file_meta.MediaStorageSOPInstanceUID)
            )
        finally:
            written.unlink(missing_ok=True)
        spool.fault = None
    except Refusal:
        log.warning("An instance from %r has a damaged header, and was not accepted.", event.assoc.requestor.ae_title)
        return CANNOT_UNDERSTAND
    except OSError as error:
        spool.fault = f"The spool cannot be written: {error.strerror}. Senders are told to try again."
        log.error("%s", spool.fault)
        return OUT_OF_RESOURCES
    return STORED
