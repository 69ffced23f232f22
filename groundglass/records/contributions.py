"""Write the contributed cases as a data set for `groundglass-train`: lung crops, labels and pseudonyms."""

import base64
import csv
import hashlib
import hmac
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from sqlalchemy import exists, select
from sqlalchemy.orm import aliased

from groundglass.errors import ChoiceError
from groundglass.imaging.crop import Box, lung_box
from groundglass.reading.results import Reading
from groundglass.records.audit import OPERATOR
from groundglass.records.database import Database
from groundglass.records.history import CONFLICT, result_of
from groundglass.records.tables import Entry

LESION = ("number", "side", "zone", "percent", "ml", "mean_hu", "peripheral", "key_slice", "x", "y")
SPLITS = ("train", "train", "val", "test")
"""Drawn from the pseudonym, so that a held-out patient stays held out in every later export."""


def export(database: Database, folder: Path) -> Counter[str]:
    """How many cases went into each split. A study with conflicting diagnoses is left out."""
    if folder.exists() and any(folder.iterdir()):
        raise ChoiceError(f"{folder} is not empty. Name a new folder, so that no withdrawn case stays in it.")
    secret, rows, cases = database.secret("pseudonyms").encode(), {}, Counter[str]()
    edits: list[tuple[object, ...]] = []
    other = aliased(Entry)
    differs = exists().where(
        other.scan == Entry.scan, other.superseded_by.is_(None), other.diagnosis != Entry.diagnosis
    )
    disputed = (Entry.diagnosis == CONFLICT) | differs
    with database.begin() as session:
        keys = session.scalars(select(Entry.id).where(Entry.contributed, ~disputed).order_by(Entry.created)).all()
    if not keys:
        raise ChoiceError("No case has been contributed yet.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for key in keys:
        with database.begin() as session:
            entry = session.get(Entry, key)
            if not (entry and entry.contributed and (reading := result_of(session, entry)).status == "read"):
                continue
            OPERATOR.did(session, "export-case", key)
        patient = entry.patient_id or entry.patient_name or entry.scan or key
        pseudonym = hmac.new(secret, patient.encode(), "sha256").hexdigest()[:16]
        split = SPLITS[int(pseudonym, 16) % len(SPLITS)]
        cases[split] += 1
        edits += [
            (pseudonym, entry.diagnosis, *(getattr(one, name) for name in LESION))
            for one in reading.rejected_lesions or ()
        ]
        for png in crops(reading):
            # Named by content, so that a scan which was read twice is written once.
            name = f"{hashlib.sha256(png).hexdigest()[:16]}.png"
            (folder / name).write_bytes(png)
            rows[name] = (name, entry.diagnosis, pseudonym, split)
    _write(folder / "index.csv", ("file", "label", "patient", "split"), sorted(rows.values()))
    if edits:
        _write(folder / "rejected-lesions.csv", ("patient", "label", *LESION), dict.fromkeys(edits))
    return cases


def _write(path: Path, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([heading, *rows])


def crops(reading: Reading) -> Iterator[bytes]:
    """The key slices, which stay as long as the entry does, cut to the lungs."""
    for key in reading.key_slices:
        outlines = reading.slices[key.index].outlines
        if outlines and outlines.lung:
            jpeg = np.frombuffer(base64.b64decode(key.image.partition(",")[2]), np.uint8)
            grey = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)
            lung = np.zeros((key.height, key.width), np.uint8)
            cv2.fillPoly(lung, [np.reshape(polygon, (-1, 2)) for polygon in outlines.lung], (1,))
            yield cv2.imencode(".png", lung_box(lung, Box.whole(grey)).cut(grey))[1].tobytes()
