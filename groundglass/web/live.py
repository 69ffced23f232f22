"""The reading as the page's script gets it: a stream of JSON lines.

Each slice's picture goes out as it is read, which is both the progress and the viewer's content, so
the server keeps nothing and any worker can answer. A browser that goes away stops the reading.
"""

import json
import queue
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from flask import Blueprint, Response, current_app, render_template, request, stream_with_context

from groundglass.arrays import Grey
from groundglass.errors import ChoiceError, PeerError, SetupError
from groundglass.reading.key_slices import data_url
from groundglass.reading.results import Result
from groundglass.web.failures import CAUSES, told_of
from groundglass.web.uploads import PLACE, read_request, take_spool

blueprint = Blueprint("live", __name__)


class Relay:
    """Hands events from the reading's thread to the response, no faster than the browser takes them."""

    def __init__(self) -> None:
        self._events: queue.Queue[dict[str, Any] | Result | None] = queue.Queue(32)
        self._abandoned = threading.Event()

    def watch(self, index: int, length: int, grey: Grey) -> None:
        height, width = grey.shape
        self._put({"slice": index, "of": length, "width": width, "height": height, "picture": data_url(grey)})

    def events(self, results: Iterator[Result]) -> Iterator[dict[str, Any] | Result]:
        def produce() -> None:
            try:
                for result in results:
                    self._put(result)
            finally:
                self._put(None)

        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(produce)
            try:
                yield from iter(self._events.get, None)
                reading.result()
            finally:
                self._abandoned.set()

    def _put(self, event: dict[str, Any] | Result | None) -> None:
        while not self._abandoned.is_set():
            try:
                return self._events.put(event, timeout=0.1)
            except queue.Full:
                continue
        raise CancelledError


@blueprint.post("/predict/live")
def predict() -> Response:
    relay = Relay()
    results = read_request(relay.watch)
    lines = stream_with_context(json.dumps(message) + "\n" for message in _messages(relay.events(results)))
    # The second header keeps nginx from holding the stream back in a file of its own.
    response = Response(lines, mimetype="application/x-ndjson", headers={"X-Accel-Buffering": "no"})
    response.call_on_close(take_spool().close)
    return response


def _messages(events: Iterator[dict[str, Any] | Result]) -> Iterator[dict[str, Any]]:
    results: list[Result] = []
    first = request.form.get(PLACE, 0, int)
    try:
        for event in events:
            if isinstance(event, dict):
                yield event
            else:
                yield {"card": render_template("result.html", result=event, number=first + len(results))}
                results.append(event)
        yield {"table": render_template("studies.html", results=results)}
    except (ChoiceError, PeerError) as error:
        yield {"message": str(error)}
    except (SetupError, OSError) as error:
        yield {"message": told_of(error)}
    except Exception:
        current_app.log_exception(sys.exc_info())
        yield {"message": CAUSES[500]}
