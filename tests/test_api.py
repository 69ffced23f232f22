"""The Python API, as docs/python.md shows it."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import groundglass
from groundglass.errors import ChoiceError
from groundglass.reading.results import as_json
from tests.containers import itk_series, volume_files
from tests.phantom import chest, named, volume, zipped
from tests.support import ROOT, numbers, write

FILES = named(volume(9, "right"))
GUEST = """
import logging, os, sys, warnings
before = dict(os.environ)
import groundglass
assert dict(os.environ) == before and "numpy" not in sys.modules

import cv2, pydicom
from groundglass.imaging.dicom import decoder_process
decoder_process.keep_freed_memory = sys.exit

def state():
    ignored = [f for f in warnings.filters if "pydicom" in str(f[3])]
    plugins = pydicom.pixels.get_decoder(pydicom.uid.JPEGLosslessSV1).available_plugins
    levels = [(log.level, list(log.handlers)) for log in map(logging.getLogger, ("", "pydicom"))]
    return pydicom.config.settings.reading_validation_mode, cv2.getNumThreads(), ignored, plugins, levels

before = state()
assert groundglass.read(sys.argv[1])[0].status == "read"
assert state() == before
"""


@pytest.fixture(scope="module")
def api(reader):
    return groundglass.Reader()


def test_the_docs_examples_run(reader, read, tmp_path, monkeypatch):
    later = named(volume(9, "left", StudyInstanceUID="1.2.4", StudyDate="20200410"))
    files = {"scan.zip": zipped(FILES), "later.zip": zipped(later), "cohort/a.zip": zipped(FILES), "cohort/b": b""}
    monkeypatch.chdir(write(files | volume_files(itk_series(FILES), "scan.nii.gz"), tmp_path))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(examples), names := {})
    assert numbers(as_json(names["reading"])) == numbers(read(FILES)[0])


def test_importing_and_reading_leave_the_process_as_it_is(reader, real_slice):
    bare = {name: value for name, value in os.environ.items() if not re.match("KERAS|TF_|HF_HUB|OPENVINO", name)}
    subprocess.run([sys.executable, "-c", GUEST, real_slice], env=bare, check=True)


def test_an_array_with_no_affine_gets_no_sides_or_millilitres(api):
    [reading] = api.read(np.stack([chest(height).T for height in (0.3, 0.4, 0.5)]))
    assert [(side, part.lung_ml) for side, part in reading.involvement.items()] == [("both", None)]


def test_wrong_arguments(api, tmp_path):
    assert api.read(np.zeros((3, 64, 64)))[0].reason == "no-hounsfield"
    for arguments, words in (
        ([chest()], "three axes"),
        ([[chest()], np.eye(3)], "4, 4"),
        (["a", np.eye(4)], "its own"),
    ):
        with pytest.raises(ValueError, match=words):
            api.read(*arguments)
    with pytest.raises(FileNotFoundError):
        api.read(tmp_path / "absent")
    with pytest.raises(ChoiceError, match="Choose from"):
        groundglass.Reader("absent")
