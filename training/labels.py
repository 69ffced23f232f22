"""Class and split names as the public downloads and people spell them."""

import re

POSITIVE = "covid"
NON_INFORMATIVE = "no-lung"
_CLASSES = {
    POSITIVE: ("covid", "covid19", "ctcovid", "pct"),
    "non-covid": ("noncovid", "noncovid19", "ctnoncovid", "nct"),
    NON_INFORMATIVE: ("nolung", "nict"),
}
SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def class_name(written: str) -> str:
    name = " ".join(written.lower().split())
    bare = re.sub(r"[\W_]", "", name)
    return next((known for known, spellings in _CLASSES.items() if bare in spellings), name)
