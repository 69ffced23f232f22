"""Studies from a PACS, which may come again, in parts or corrected. Each has one standing entry in the history."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from groundglass.reading.results import Reading, Result
from groundglass.reading.study import Examined
from groundglass.records import feedback, history
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import Outgoing
from groundglass.records.tables import RELEASED, SENT, WAITING, WITHDRAWN, DicomResult, Entry, Image

IN_ONE_QUERY = 5000
Images = Mapping[int, int]
"""For the digest of each SOP Instance UID, the digest of whose image its header says it is."""


@dataclass(frozen=True)
class Arrival:
    """All of one patient's study that was in hand for a reading."""

    study_uid: str
    images: Images


def digest(*texts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(texts).encode()).digest()[:8], signed=True)


def record(database: Database, actor: Actor, examined: Examined, outgoing: Outgoing, arrival: Arrival) -> Result:
    """Store a reading in place of its study's earlier one, or let it join that one if it adds nothing.

    Safe to repeat. Returns the result with the id that it is found by. What a clinician asked for is always
    stored, if only as a superseded entry, since it was shown.
    """
    result, entry = history.new_entry(actor, examined)
    entry.study_uid, asked = history.storable(arrival.study_uid)[:128], actor.account_id is not None
    # Whoever fetched it, any clinician may have to release it.
    entry.account_id = None
    with database.begin(alone=True) as session:
        earlier = _earlier(session, entry, arrival.images)
        better = [old for old in earlier if not old.corrected and not _outweighs(result, arrival, old, asked)]
        if better:
            standing = better[0].entry
            _join(session, better[0], arrival.images)
            actor.did(session, "join", standing.id)
            if asked:
                entry.superseded_by = standing.id
                history.add(session, actor, entry, result, Outgoing())
        else:
            history.add(session, actor, standing := entry, result, outgoing)
            _add_images(session, entry, arrival.images)
        for old in earlier:
            old.entry.account_id = None
            if old.entry is not standing:
                _supersede(session, actor, old.entry, standing)
    return result if asked else replace(result, id=standing.id)


@dataclass(frozen=True)
class _Earlier:
    entry: Entry
    result: Result
    images: Images
    """Empty for an entry from before images were noted."""
    corrected: bool
    """Its images have now come under another patient, accession number or study."""


def _earlier(session: Session, new: Entry, images: Images) -> Sequence[_Earlier]:
    """The standing entries of the same study, or of any of the same images."""
    keys = set(session.scalars(select(Entry.id).where(Entry.study_uid == new.study_uid)))
    instances = list(images)
    for start in range(0, len(instances), IN_ONE_QUERY):
        keys.update(session.scalars(select(Image.entry_id).where(Image.instance.in_(instances[start:][:IN_ONE_QUERY]))))
    found = []
    standing = select(Entry).where(Entry.id.in_(keys), Entry.superseded_by.is_(None)).order_by(Entry.created.desc())
    for old in session.scalars(standing).all():
        known = {image.instance: image.identity for image in session.scalars(select(Image).filter_by(entry_id=old.id))}
        shared, same_series = known.keys() & images.keys(), bool(old.series_uid) and old.series_uid == new.series_uid
        # Anonymisers give many patients one Study Instance UID.
        if shared or _patient(old) == _patient(new) or (same_series and not known):
            corrected = any(known[instance] != images[instance] for instance in shared)
            corrected |= same_series and _labels(old) != _labels(new)
            found.append(_Earlier(old, history.result_of(session, old), known, corrected))
    return found


def _patient(entry: Entry) -> str:
    return entry.patient_id or entry.patient_name


def _labels(entry: Entry) -> tuple[str, ...]:
    return entry.patient_id, entry.patient_name, entry.study_date, entry.accession


def _outweighs(new: Result, arrival: Arrival, earlier: _Earlier, asked: bool) -> bool:
    old, arrived, known = earlier.result, arrival.images.keys(), earlier.images.keys()
    has_all = arrived >= known
    if old.status == "refused":
        return new.status == "read" or (has_all and new.message != old.message)
    if new.status == "refused":
        return False
    if asked and has_all and earlier.entry.delivery == WAITING and new.unread_images <= old.unread_images:
        return True  # The clinician may have chosen the model or the series, and will release what the screen shows.
    if _slices(new) == _slices(old):
        return new.unread_images < old.unread_images
    if has_all and known:
        return arrived > known or earlier.entry.late_images > 0 or new.unread_images < old.unread_images
    return _worth(new) > _worth(old)


def _slices(reading: Reading) -> tuple[object, ...]:
    return reading.series.uid, [item.position_mm for item in reading.slices]


def _worth(reading: Reading) -> tuple[int, ...]:
    """Of two readings that could not be made together. A part that shows disease says more than one that does not."""
    whole = reading.coverage == "whole"
    return whole, not whole and reading.verdict == reading.positive, -reading.unread_images, len(reading.slices)


def _join(session: Session, earlier: _Earlier, images: Images) -> None:
    fresh = {instance: identity for instance, identity in images.items() if instance not in earlier.images}
    read_together = images.keys() >= earlier.images.keys()
    earlier.entry.late_images = 0 if read_together else earlier.entry.late_images + len(fresh)
    _add_images(session, earlier.entry, fresh)


def _add_images(session: Session, entry: Entry, images: Images) -> None:
    if images:
        rows = [{"entry_id": entry.id, "instance": key, "identity": identity} for key, identity in images.items()]
        session.execute(insert(Image), rows)


def _supersede(session: Session, actor: Actor, old: Entry, new: Entry) -> None:
    """Whatever of the old one has not gone to the PACS never will."""
    new.corrects |= old.corrects or old.delivery in (RELEASED, SENT)
    if old.diagnosis and not new.diagnosis and new.probability is not None and _patient(old) == _patient(new):
        feedback.carry_over(session, old, new)
    old.contributed, old.trouble = False, None
    if old.delivery != SENT:
        old.delivery = WITHDRAWN if old.delivery == RELEASED else None
        session.execute(delete(DicomResult).where(DicomResult.entry_id == old.id, ~DicomResult.sent))
    session.execute(delete(Image).where(Image.entry_id == old.id))
    chain = (Entry.id == old.id) | (Entry.superseded_by == old.id)
    session.execute(update(Entry).where(chain).values(superseded_by=new.id))
    actor.did(session, "supersede", old.id)
