import json
import os
import subprocess

import pytest

from tests.phantom import chest, dataset, encoded, named, volume, zipped
from tests.support import BIN, write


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
