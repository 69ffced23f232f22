"""Class and split names as the public downloads and people spell them."""

import re
from collections.abc import Collection

from training.errors import TrainingError

POSITIVE, NEGATIVE = "covid", "non-covid"
NON_INFORMATIVE = "no-lung"
_CLASSES = {
    POSITIVE: ("covid", "covid19", "ctcovid", "pct"),
    NEGATIVE: ("noncovid", "noncovid19", "ctnoncovid", "nct"),
    NON_INFORMATIVE: ("nolung", "nict"),
}
CODE = r"[-+]?\d+([.,]0+)?|y|n|yes|no|t|f|true|false|pos|neg|positive|negative|[-+]"
SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def class_name(written: str) -> str:
    name = " ".join(written.lower().split())
    bare = re.sub(r"[\W_]", "", name)
    return next((known for known, spellings in _CLASSES.items() if bare in spellings), name)


def mapping_of(written: str) -> dict[str, str]:
    """From `1=covid,0=non-covid`."""
    pairs = [pair.partition("=") for pair in written.split(",") if pair.strip()]
    if not all(old.strip() and new.strip() for old, _, new in pairs):
        raise TrainingError("Write --labels as WRITTEN=CLASS pairs, such as 1=covid,0=non-covid.")
    return {class_name(old): class_name(new) for old, _, new in pairs}


def require_meaning(labels: Collection[str]) -> None:
    """A code such as 0 or 1 does not say which class is the disease."""
    if labels and all(re.fullmatch(CODE, label) for label in labels):
        codes = sorted(labels)
        example = f"{codes[-1]}=covid" + (f",{codes[0]}=non-covid" if len(codes) > 1 else "")
        raise TrainingError(f"The labels are {', '.join(codes)}. Say what they mean, as in --labels {example}.")
