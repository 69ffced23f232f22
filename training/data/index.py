"""Read a data set's table, as a script writes it or a spreadsheet saves it."""

import csv
import math
import re
from collections import defaultdict
from pathlib import Path

from training.data.labels import SPLITS, class_name
from training.data.samples import Sample
from training.errors import TrainingError

NAMES = {"file", "patient"}
"""A table needs a label and one of these. With no file, a patient's scan is named as the patient is."""


def is_index(path: Path) -> bool:
    try:
        _header(path, path.read_text("utf-8-sig", "replace").splitlines())
    except TrainingError:
        return False
    return True


def read_index(path: Path, source: str) -> list[Sample]:
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise TrainingError(f"{path} is not UTF-8 text. Save it as “CSV UTF-8”.") from None
    start, delimiter, columns = _header(path, lines)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    samples: list[Sample] = []
    scans = {} if "file" in columns else _scans_beside(path)
    for cells in rows:
        row = dict(zip(columns, (cell.strip() for cell in cells), strict=False))
        if not any(row.values()) or cells[0].startswith("#") or [_column(cell) for cell in cells] == columns:
            continue
        try:
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise ValueError("there are more cells than columns; put quotes around a value with a comma in it")
            if "file" not in columns:
                row["file"] = _scan_of(row.get("patient", ""), scans)
            samples.append(_sample(row, path.parent, source))
        except ValueError as error:
            raise TrainingError(f"{path}, line {start + 1 + rows.line_num}: {error}.") from None
    return samples


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the required columns; a title may stand above it."""
    for number, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            columns = [
                _column(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if "label" in columns and NAMES & set(columns):
                if twice := {column for column in columns if column and columns.count(column) > 1}:
                    raise TrainingError(f"{path} has two columns named {twice.pop()}. Remove one.")
                return number, delimiter, columns
    raise TrainingError(f"{path} has no header with the columns file and label, or patient and label.")


def _scans_beside(table: Path) -> dict[str, list[str]]:
    """The folders and files beside a table, by each name that a table may know them by."""
    scans: dict[str, list[str]] = defaultdict(list)
    for entry in sorted(table.parent.iterdir()):
        stem = entry.name if entry.is_dir() else re.sub(r"(\.\w+)?(\.gz)?$", "", entry.name, count=1)
        # A spreadsheet drops the zeros from 007.
        for name in {stem.casefold(), stem.lstrip("0") if stem.isdigit() else stem.casefold()}:
            scans[name] += [] if entry.suffix.lower() in (".csv", ".raw", ".zraw") else [entry.name]
    return scans


def _scan_of(patient: str, scans: dict[str, list[str]]) -> str:
    if not patient:
        raise ValueError("the patient is empty; fill it in or remove the row")
    if len(names := scans.get(patient.casefold()) or [patient]) > 1:
        raise ValueError(f"the patient could be {' or '.join(names)}; add a file column")
    return names[0]


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _sample(row: dict[str, str], folder: Path, source: str) -> Sample:
    def path(column: str) -> Path | None:
        return folder / row[column].replace("\\", "/") if row.get(column) else None

    file, split = path("file"), row.get("split", "").lower()
    if file is None or not row.get("label"):
        raise ValueError(f"the {'label' if file else 'file'} is empty; fill it in or remove the row")
    if split and split not in SPLITS:
        raise ValueError(f"the split is {split!r}; write train, val or test")
    rescaled = row.get("hu_slope") or row.get("hu_intercept")
    return Sample(
        file,
        class_name(row["label"]),
        source,
        row.get("patient", "").casefold(),
        SPLITS.get(split, ""),
        row.get("finding", "").lower(),
        row.get("grade", "").upper(),
        path("lung_mask"),
        path("opacity_mask"),
        (_number(row, "hu_slope"), _number(row, "hu_intercept")) if rescaled else None,
    )


def _number(row: dict[str, str], column: str) -> float:
    """No slope reaches a thousand and no intercept is a few units, which settles what 1,024 and 1.024 mean."""
    text = re.sub(r"[\s']", "", row.get(column, "")).replace("−", "-")
    if column == "hu_intercept":
        text = re.sub(r"^(-?[1-9])[.,](\d{3})(?!\d)", r"\1\2", text)
    try:
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{column} is {row.get(column, '')!r}; write a plain number, such as -1024 or 11.5")
