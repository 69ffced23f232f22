"""A result as the history stores it: the API's JSON, compressed, beside the version of its form.

A new field with a default needs nothing here. For any other change to a result, add an upgrade below.
"""

import json
import zlib
from collections.abc import Callable
from typing import Any

from groundglass.errors import Reason, SetupError
from groundglass.reading.results import Result, as_json, from_json


def _count_unread_images(fields: dict[str, Any]) -> None:
    if fields["status"] == "read":
        fields["unread_images"] = sum(item["reason"] == Reason.DAMAGED for item in fields["skipped"])


UPGRADES: tuple[Callable[[dict[str, Any]], None], ...] = (_count_unread_images,)
"""The first turns version 1 into version 2, and so on. Rows are upgraded as they are read, and never rewritten."""
VERSION = len(UPGRADES) + 1


def pack(result: Result) -> bytes:
    return zlib.compress(json.dumps(as_json(result)).encode(), 1)


def unpack(content: bytes, version: int) -> Result:
    if version > VERSION:
        raise SetupError("A reading was stored by a newer Groundglass. Upgrade this one.")
    fields = json.loads(zlib.decompress(content))
    for upgrade in UPGRADES[version - 1 :]:
        upgrade(fields)
    return from_json(json.dumps(fields).encode())
