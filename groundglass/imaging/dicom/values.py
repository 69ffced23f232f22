"""A header's numbers and codes, read from their bytes: quicker than pydicom's conversions, and more forgiving."""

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


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """None unless there are just `count`. Programs under some locales write decimal commas."""
    try:
        values = tuple(map(float, written(dataset, keyword).replace(",", ".").split("\\")))
    except ValueError:
        return None
    return values if len(values) == count and all(abs(value) < LARGEST for value in values) else None


def number(dataset: Dataset, keyword: str) -> float | None:
    return values[0] if (values := numbers(dataset, keyword, 1)) else None
