"""The reading as the page's script gets it: a stream of JSON lines.

First comes the progress, then the results, and only then the slices for the viewer, so that the verdict does not wait
for them. The server need keep nothing, and any worker can answer. A browser that goes away stops the reading.
"""

import base64
import json
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import asdict
from itertools import accumulate
from typing import Any, cast

from flask import Blueprint, Response, current_app, render_template, request, stream_with_context

from groundglass.errors import ChoiceError, PeerError, SetupError
from groundglass.reading.planes import Scale
from groundglass.web.failures import CAUSES, told_of
from groundglass.web.uploads import PLACE, Answer, UploadRequest, answer_request

blueprint = Blueprint("live", __name__)
Message = dict[str, Any]
SLICES_UNASKED = 600
"""The first study's slices follow its result, and other studies' up to this many in all. The page asks for the rest."""


class Relay:
    """Hands events from the reading's thread to the response, no faster than the browser takes them."""

    def __init__(self) -> None:
        self._events: queue.Queue[Message | Answer | None] = queue.Queue(32)
        self._abandoned = threading.Event()

    def watch(self, index: int, length: int) -> None:
        self._put({"slice": index, "of": length})

    def events(self, answers: Iterator[Answer]) -> Iterator[Message | Answer]:
        def produce() -> None:
            try:
                for answer in answers:
                    self._put(answer)
            finally:
                self._put(None)

        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(produce)
            try:
                yield from iter(self._events.get, None)
                reading.result()
            finally:
                self._abandoned.set()

    def _put(self, event: Message | Answer | None) -> None:
        while not self._abandoned.is_set():
            try:
                return self._events.put(event, timeout=0.1)
            except queue.Full:
                continue
        raise CancelledError


@blueprint.post("/predict/live")
def predict() -> Response:
    relay = Relay()
    return streamed(_messages(relay.events(answer_request(relay.watch))))


def streamed(messages: Iterator[Message]) -> Response:
    lines = stream_with_context(json.dumps(message) + "\n" for message in _ending_in_words(messages))
    # The second header keeps nginx from holding the stream back in a file of its own.
    return Response(lines, mimetype="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


def for_the_viewer(place: int, scale: Scale, planes: Iterable[tuple[int, bytes]]) -> Iterator[Message]:
    yield {"place": place, "scale": asdict(scale)}
    for index, content in planes:
        yield {"place": place, "plane": index, "data": base64.b64encode(content).decode()}
    yield {"place": place, "whole": True}


def _messages(events: Iterator[Message | Answer]) -> Iterator[Message]:
    answers: list[Answer] = []
    for event in events:
        if isinstance(event, Answer):
            answers.append(event)
        else:
            yield event | {"study": len(answers)}
    read = {place: answer.planes for place, answer in enumerate(answers) if answer.planes}
    totals = accumulate(len(planes.slices) for planes in read.values())
    following = [place for place, total in zip(read, totals, strict=True) if total <= SLICES_UNASKED] or [*read][:1]
    results, first = [answer.result for answer in answers], request.form.get(PLACE, 0, int)
    yield {"results": render_template("results.html", results=results, first=first), "following": following}
    for place in following:
        yield from for_the_viewer(place, read[place].scale, read[place])
    # While the response lasts, the browser sends nothing else on this connection, where it would have to wait.
    later = cast(UploadRequest, request).later
    while later:
        later.popleft()()
        yield {}


def _ending_in_words(messages: Iterator[Message]) -> Iterator[Message]:
    """The status has gone already, so a failure is the last message."""
    try:
        yield from messages
    except (ChoiceError, PeerError) as error:
        yield {"message": str(error)}
    except (SetupError, OSError) as error:
        yield {"message": told_of(error)}
    except Exception:
        current_app.log_exception(sys.exc_info())
        yield {"message": CAUSES[500]}
