"""A DICOMweb server that answers what a sound one would not."""

import json
import threading

import pytest
from pydantic import AnyUrl
from werkzeug import Request, Response
from werkzeug.serving import make_server

from groundglass.errors import PeerError
from groundglass.pacs.sending import send
from tests.deployment import Hospital, staffed
from tests.phantom import chest, dataset, encoded, volume

JSON = "application/dicom+json; charset=utf-8"


@pytest.fixture
def server():
    """Answers each request with what its `answer` makes of it."""
    made = make_server("127.0.0.1", 0, Request.application(lambda request: made.answer(request)))
    made.url = f"http://127.0.0.1:{made.port}/dicom-web"
    threading.Thread(target=made.serve_forever, args=[0.02]).start()
    yield made
    made.shutdown()


def naming(sequence, instance):
    return json.dumps({sequence: {"vr": "SQ", "Value": [{"00081155": {"vr": "UI", "Value": [instance]}}]}})


@pytest.mark.parametrize(
    ("status", "kind", "body"),
    [
        (200, "text/html", "<h1>Log in</h1>"),
        (200, JSON, ""),
        (200, JSON, "{}"),
        (200, JSON, naming("00081199", "9.9")),
        (202, JSON, naming("00081198", "1.5")),
    ],
    ids=["a page", "nothing", "no instance", "another instance", "a failure"],
)
def test_a_result_is_sent_only_if_the_pacs_names_it_as_stored(status, kind, body, server):
    result = dataset(chest(), SOPInstanceUID="1.5")
    server.answer = lambda _: Response(body, status, content_type=kind)
    with pytest.raises(PeerError, match="did not confirm"):
        send(result, AnyUrl(server.url), "GROUNDGLASS")
    stored = Response(naming("00081199", "1.5"), content_type=JSON)
    server.answer = lambda request: stored if request.headers["Accept"] in JSON else Response(status=406)
    send(result, AnyUrl(server.url), "GROUNDGLASS")


@pytest.mark.parametrize(
    ("counted", "listed", "status", "unread"),
    [(16, 0, 200, 0), (20, 0, 206, 4), (20, 0, 200, 4), (None, 19, 200, 3), (None, 0, 206, 1)],
    ids=["whole", "206", "200 that is short", "no count", "only the status"],
)
def test_a_study_that_is_fetched_in_part_is_not_cleared(counted, listed, status, unread, server, sqlite_url, clear):
    def answer(request):
        if request.path.endswith("/series"):
            series = {"00080060": {"vr": "CS", "Value": ["CT"]}, "0020000E": {"vr": "UI", "Value": ["1.2.3.1"]}}
            count = {"00201209": {"vr": "IS", "Value": [counted]}} if counted else {}
            return Response(json.dumps([series | count]), content_type=JSON)
        if request.path.endswith("/instances"):
            return Response(json.dumps([{}] * listed), content_type=JSON)
        parts = [b"--cut-here\r\nContent-Type: application/dicom\r\n\r\n%b\r\n" % encoded(item) for item in volume(16)]
        return Response([*parts, b"--cut-here--"], status, content_type="multipart/related; boundary=cut-here")

    server.answer = answer
    staffed(sqlite_url)
    client = Hospital(sqlite_url, clear, dicomweb_url=server.url).visit("first")
    [reading] = client.post("/api/v1/readings", data={"pacs_study": "1.2.3", "model": "clear"}).json["readings"]
    assert (reading["verdict"], reading["unread_images"]) == ("indeterminate" if unread else "non-covid", unread)
