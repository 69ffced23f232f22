"""A header's numbers, codes and text, read from their bytes: quicker than pydicom's conversions, and more forgiving."""

from collections.abc import Sequence
from functools import cache

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag

LARGEST = 1e12
_tag = cache(Tag)


def written(dataset: Dataset, keyword: str) -> str:
    """An ASCII value, with backslashes between its parts. Empty if it is missing or cut short."""
    element = dataset.get_item(_tag(keyword), keep_deferred=True)
    if element is None or element.value is None:
        return ""
    if isinstance(element, RawDataElement):
        whole = len(element.value) == element.length
        return element.value.decode("latin-1").strip(" \0") if whole else ""
    return "\\".join(map(str, element.value)) if isinstance(element.value, MultiValue) else str(element.value)


def text(dataset: Dataset, keyword: str) -> str:
    """A value in the header's character set. ASCII with no escapes reads the same in all of them."""
    plain = written(dataset, keyword)
    return plain if plain.isascii() and "\x1b" not in plain else str(dataset.get(keyword))


def short(dataset: Dataset, keyword: str) -> int | None:
    """A binary number of 16 bits, as unsigned. Scanners mix up US and SS."""
    element = dataset.get_item(_tag(keyword), keep_deferred=True)
    if isinstance(element, RawDataElement) and element.VR in (None, "US", "SS") and len(element.value or b"") == 2:
        return int.from_bytes(element.value or b"", "little" if element.is_little_endian else "big")
    return value % 2**16 if element is not None and isinstance(value := dataset.get(keyword), int) else None


def items(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    """Of a sequence, which may be missing."""
    return dataset[keyword].value or () if _tag(keyword) in dataset else ()


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """None unless there are just `count`. Programs under some locales write decimal commas."""
    try:
        values = tuple(map(float, written(dataset, keyword).replace(",", ".").split("\\")))
    except ValueError:
        return None
    return values if len(values) == count and all(abs(value) < LARGEST for value in values) else None


def number(dataset: Dataset, keyword: str) -> float | None:
    return values[0] if (values := numbers(dataset, keyword, 1)) else None
