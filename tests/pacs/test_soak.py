"""The real listener, through one mishap after another. Every acknowledged image ends in its study's one entry."""

import contextlib
import io
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pydicom
from pydicom import uid

from tests import encodings
from tests.pacs.peers import Ward, send
from tests.phantom import volume
from tests.support import free_port, require, until

OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]


def study(number, count=16):
    return volume(count, PatientID=str(number), StudyInstanceUID=f"1.2.3.{number}")


def read_whole(ward, studies):
    entries, clinician = ward.settled(len(studies)), ward.hospital.visit("first")
    for entry in entries:
        [reading] = clinician.get(f"/api/v1/readings/{entry.id}").json["readings"]
        assert (reading["status"], entry.delivery) == ("read", "waiting")
        assert (len(reading["slices"]), reading["unread_images"]) == (len(studies[int(entry.patient_id)]), 0)
        assert reading["verdict"] == "non-covid"


def test_nothing_is_lost_to_a_paused_sender_a_full_disk_or_a_read_only_database(postgres, clear, tmp_path):
    require(not subprocess.run([*OWN_MOUNTS, "true"]).returncode, "a mount namespace cannot be made")
    ward, studies = Ward(postgres.new_database(), clear, tmp_path, free_port()), [study(n) for n in range(5)]
    (disk := tmp_path / "disk").mkdir()
    small = [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs -o size=24m tmpfs "$0" && TMPDIR="$0" exec "$@"', disk]

    def health():
        return ward.hospital.app.test_client().get("/healthz")

    with ward.listener(within=small, spool=disk / "spool", model="clear", quiet_seconds=1) as process:
        disk = Path(f"/proc/{process.pid}/root{disk}")
        ward.spool = disk / "spool"
        for part in (studies[0][:5], studies[0][5:12], studies[0][12:]):
            assert set(send(ward, part)) == {0}
            ward.settled(1)
        read_whole(ward, studies[:1])

        with postgres.read_only(ward.url):
            assert set(send(ward, studies[1] + studies[2])) == {0}
            until(lambda: ward.log.read_text().count("read-only. The studies wait") > 5)
            assert (health().status_code, "read-only" in health().json["message"]) == (503, True)
            fill(disk, ward)
        # They are read, though the disk under them is full.
        read_whole(ward, studies[:3])

        fill(disk, ward)
        assert set(send(ward, studies[3])) == {0xA700}
        until(lambda: health().json["status"] == "listener-fault")
        assert "No space left on device" in health().json["faults"][0]
        (disk / "filler").unlink()
        until(lambda: health().json["status"] == "ok")
        assert set(send(ward, studies[3] + studies[4])) == {0}
        read_whole(ward, studies)
    assert "Traceback" not in ward.log.read_text()


def fill(disk, ward):
    """To the last block, and again once the studies in their grace period have made way."""

    def to_the_brim():
        with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass

    until(lambda: to_the_brim() or not [*ward.spool.glob("kept/*"), *ward.spool.glob("finished/*")])
    to_the_brim()


def test_a_sigterm_to_the_listener_and_its_decoders_damages_nothing(sqlite_url, clear, tmp_path):
    ward = Ward(sqlite_url, clear, tmp_path, free_port())
    items = [pydicom.dcmread(io.BytesIO(encodings.in_syntax(item, uid.JPEG2000Lossless))) for item in study(0, 40)]
    with ward.listener(model="clear", quiet_seconds=1) as process:
        assert set(send(ward, items)) == {0}
        # As systemd stops a service: every process of it at once.
        for one in (*until(psutil.Process(process.pid).children), process):
            os.kill(one.pid, signal.SIGTERM)
        assert process.wait(60) == 0
    with ward.listener(model="clear"):
        read_whole(ward, [items])
