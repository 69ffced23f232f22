"""A fault of the machine is raised as one. It never becomes a refusal of the study."""

import errno
import gzip
import os
import signal
import threading
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from pydicom import uid

from groundglass import cli
from groundglass.imaging.dicom import decoder_process
from groundglass.imaging.files import File, Spool
from groundglass.imaging.window import lung_window
from groundglass.reading.reader import Choices
from tests.containers import itk_image, tarred, volume_files
from tests.encodings import ENCODERS, in_syntax
from tests.phantom import chest, dataset, encoded, named, picture, volume, zipped
from tests.support import in_spool, write

SLICE = encoded(dataset(chest()))
UNPACKED = {
    "tar": lambda: tarred({"a": SLICE}, "gz"),
    "gzip": lambda: gzip.compress(SLICE, 1),
    "zip in a zip": lambda: zipped({"b.zip": zipped({"a": SLICE})}),
    "deflated DICOM": lambda: in_syntax(dataset(chest()), uid.DeflatedExplicitVRLittleEndian),
    "volume": lambda: volume_files(itk_image([chest()] * 2), "a.nii.gz")["a.nii.gz"],
}


@pytest.mark.parametrize("case", UNPACKED)
def test_a_full_disk(case, reader, monkeypatch):
    with Spool() as received, Spool() as full:
        files = in_spool({"a": UNPACKED[case]()}, received)
        monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("r+b", buffering=0))  # noqa: SIM115
        with pytest.raises(OSError, match="No space"):
            list(reader.read("scan", files, Choices(), full))


@pytest.mark.parametrize("fault", [OSError(errno.EIO, "Input/output error"), MemoryError()], ids=repr)
@pytest.mark.parametrize("kind", ["DICOM", "zip", "picture"])
def test_a_fault_at_any_opening_of_a_file(kind, fault, reader):
    content = {"DICOM": SLICE, "zip": zipped({"a": SLICE}), "picture": picture(lung_window(chest()))}[kind]
    with Spool() as spool:
        [sound], opened = in_spool({"a": content}, spool), []

        def read(failing):
            def open_file():
                opened.append(None)
                if len(opened) == failing:
                    raise fault
                return sound.open()

            opened.clear()
            return list(reader.read("a", [File("a", "", sound.size, open_file)], Choices(), spool))

        assert read(failing=None)[0].status == "read"
        for failing in range(len(opened), 0, -1):
            with pytest.raises(type(fault)):
                read(failing)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_a_decoder_that_is_killed_at_work_costs_nothing(sent):
    stream = bytes(ENCODERS[uid.JPEGLSLossless](chest()))
    decoder_process.decode("jpegls", stream, 256, 256, "<i2")
    child = psutil.Process(decoder_process._idle[-1].pid)
    child.suspend()
    threading.Timer(0.1, lambda: (child.send_signal(sent), sent == signal.SIGKILL or child.resume())).start()
    assert decoder_process.decode("jpegls", stream, 256, 256, "<i2") == chest().tobytes()
    assert not child.is_running()


def test_a_decoder_that_cannot_start(read, monkeypatch):
    monkeypatch.setattr(decoder_process, "_idle", [])
    monkeypatch.setattr("sys.executable", "/bin/false")
    with pytest.raises(ChildProcessError):
        read({"a": in_syntax(dataset(chest()), uid.JPEGLSLossless)})


@pytest.mark.parametrize(("owner", "name"), [(os, "scandir"), (Path, "open")], ids=["folder", "file"])
def test_what_may_not_be_opened_is_named_and_gets_no_row(owner, name, reader, tmp_path, monkeypatch):
    """Root may open anything, so the refusal is put in the system call's place."""
    write(named(volume(3), "a/{}") | named(volume(3), "b/closed/{}") | {"a/lost+found/closed": b""}, tmp_path)
    allowed = getattr(owner, name)

    def guarded(path, *arguments, **options):
        if "closed" in str(path):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return allowed(path, *arguments, **options)

    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: reader)
    monkeypatch.setattr(owner, name, guarded)
    done = CliRunner().invoke(cli.main, ["read", str(tmp_path), "--each", "--json"])
    assert (done.exit_code, len(done.stdout.splitlines())) == (1, 1)
    assert "b/closed" in done.stderr
    assert "Permission denied" in done.stderr
