import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.phantom import chest, dataset, encoded, named, volume, zipped
from tests.support import BIN, until, write


@pytest.fixture
def groundglass(tmp_path, reader):
    files = {"scan.zip": zipped(named(volume(7, "right"))), "head.dcm": encoded(dataset(chest(0)))}
    write(files | named(volume(7)[2:4], "loose{}.dcm"), tmp_path)
    return lambda *arguments, **environment: subprocess.run(
        [BIN / "groundglass", *arguments], cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )


def test_each_path_is_an_upload(groundglass):
    done = groundglass("read", "scan.zip", "head.dcm", "loose0.dcm", "loose1.dcm", "--json")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(result["source"], result["status"]) for result in results] == [
        ("scan.zip", "read"), ("head.dcm", "refused"), ("loose0.dcm", "read"), ("loose1.dcm", "read"),
    ]  # fmt: skip
    assert (done.returncode, done.stderr) == (1, "")


def test_the_table(groundglass, tmp_path):
    (tmp_path / "scan.zip").rename(tmp_path / (odd := os.fsdecode(b"\x1b[2J\xff.zip")))
    done = groundglass("read", odd)
    assert done.returncode == 0
    assert done.stdout.split()[:4] == ["Source", "Verdict", "Probability", "Opacity"]
    assert "not a certified medical device" in done.stdout
    assert "?[2J" in done.stdout


def test_a_name_that_the_outputs_encoding_lacks(groundglass, tmp_path):
    (tmp_path / "loose0.dcm").rename(tmp_path / "胸部.dcm")
    done = groundglass("read", "胸部.dcm", PYTHONIOENCODING="latin-1")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"\u80f8\u90e8.dcm" in done.stdout


def test_ctrl_c_does_not_wait_for_the_study(reader, dicom):
    """The decoders are frozen, so the study could never be finished."""
    command = [BIN / "groundglass", "read", dicom / "chest/covid-whole"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        decoders = until(lambda: [one for one in process.children() if "decoder_process" in str(one.cmdline())])
        try:
            for decoder in decoders:
                decoder.suspend()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            for decoder in decoders:
                decoder.kill()
        assert process.stdout.read() == b""


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        (["absent.dcm"], {}, "does not exist"),
        (["scan.zip", "--model", "nope"], {}, "Choose from: default"),
        (["scan.zip", "--threshold", "2"], {}, "from 0 to 1"),
        (["scan.zip"], {"GROUNDGLASS_RUNTIME": "tpu"}, "GROUNDGLASS_RUNTIME"),
        (["scan.zip"], {"GROUNDGLASS_CACHE": "head.dcm"}, "cannot be written"),
    ],
)
def test_wrong_usage(groundglass, arguments, variables, words):
    done = groundglass("read", *arguments, **variables)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_models(groundglass):
    assert [json.loads(line)["name"] for line in groundglass("models", "--json").stdout.splitlines()] == ["default"]
    assert groundglass("models").stdout.startswith("default")
