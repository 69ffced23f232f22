import subprocess
import sys

import numpy as np
import pytest

from groundglass.errors import SetupError
from groundglass.models import runtime
from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from tests.phantom import named, volume
from tests.stored_models import install
from tests.support import ROOT

FILES = named(volume(9, "right")[:5] + volume(9)[5:])


def slice_scores(reading):
    return np.array([item["probabilities"]["covid"] for item in reading["slices"] if item["scored"]])


@pytest.fixture(scope="module")
def exact(read):
    return read(FILES, using=Reader(Settings(precision="float32")))[0]


def test_tensorflow_and_openvino_agree(read, exact):
    [reading] = read(FILES, using=Reader(Settings(runtime="tensorflow")))
    assert slice_scores(reading) == pytest.approx(slice_scores(exact), abs=2e-3)
    assert reading["involvement_percent"] == pytest.approx(exact["involvement_percent"], abs=0.11)


def test_the_gpus_mixed_precision_stays_near_float32_on_a_cpu(read, exact, monkeypatch):
    mixed = runtime.choose_runtime(Settings(runtime="tensorflow"))
    mixed.has_bfloat16 = True
    monkeypatch.setattr("groundglass.reading.reader.choose_runtime", lambda _: mixed)
    moved = np.abs(slice_scores(read(FILES, using=Reader(Settings()))[0]) - slice_scores(exact)).max()
    assert 0 < moved <= 0.02


def test_the_number_of_threads_changes_nothing(read):
    assert read(FILES, using=Reader(Settings(threads=1))) == read(FILES, using=Reader(Settings(threads=3)))


def test_the_automatic_precision_stays_near_float32(read, exact):
    assert slice_scores(read(FILES)[0]) == pytest.approx(slice_scores(exact), abs=0.02)


@pytest.mark.skipif(not runtime.gpu_count(), reason="needs a GPU")
def test_the_gpu_is_chosen_and_agrees(read, exact):
    reader = Reader(Settings(runtime="auto"))
    assert (reader.runtime.name, reader.runtime.device) == ("tensorflow", "gpu")
    assert slice_scores(read(FILES, using=reader)[0]) == pytest.approx(slice_scores(exact), abs=0.02)


def test_a_missing_gpu_is_loud_when_asked_for_and_passed_over_otherwise(monkeypatch, caplog):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    with pytest.raises(SetupError, match="finds no GPU"):
        runtime.choose_runtime(Settings(runtime="tensorflow-gpu"))
    monkeypatch.setattr(runtime, "gpu_count", lambda: 1)
    monkeypatch.setattr(runtime, "find_spec", lambda name: True)
    assert runtime.choose_runtime(Settings(runtime="auto")).name == "openvino"
    assert "gpu extra" in caplog.text


def test_a_cold_start_on_the_cpu_loads_no_tensorflow_and_connects_nowhere(store, monkeypatch):
    install(store / "unconverted", size=32)
    monkeypatch.setenv("GROUNDGLASS_RUNTIME", "auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    program = """
import os, sys
calls = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and calls.append(event))
import app
print("tensorflow" in sys.modules, calls, os.environ["OPENVINO_TELEMETRY_OPTOUT"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "False [] 1"


def test_a_damaged_cache_is_rebuilt(store, tmp_path):
    model, settings = install(store / "tiny") / "model.h5", Settings(cache=tmp_path / "cache")
    blank = np.zeros((1, 32, 32), np.uint8)
    before = runtime.choose_runtime(settings).load(model, "abc", False)(blank)
    next(settings.cache.glob("*/abc.xml")).write_text("<net")
    after = runtime.choose_runtime(settings).load(model, "abc", False)(blank)
    assert after["probabilities"] == pytest.approx(before["probabilities"])
