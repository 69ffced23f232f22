import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from groundglass.errors import SetupError
from groundglass.models import gpus, runtime
from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from tests.phantom import named, volume
from tests.stored_models import install
from tests.support import ROOT, require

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


@pytest.mark.skipif(not gpus.visible_gpus(), reason="needs a GPU")
def test_the_gpu_is_chosen_and_agrees(read, exact):
    reader = Reader(Settings(runtime="auto"))
    assert (reader.runtime.name, reader.runtime.device) == ("tensorflow", "gpu")
    assert slice_scores(read(FILES, using=reader)[0]) == pytest.approx(slice_scores(exact), abs=0.02)


def test_a_missing_gpu_is_loud_when_asked_for_and_passed_over_otherwise(monkeypatch, caplog):
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    with pytest.raises(SetupError, match="finds no GPU"):
        runtime.choose_runtime(Settings(runtime="tensorflow-gpu"))
    monkeypatch.setattr(gpus, "capabilities", lambda: [(8, 0)])
    assert runtime.choose_runtime(Settings(runtime="auto")).name == "openvino"
    assert "gpu extra" in caplog.text


DRIVER = """
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = sizeof all / sizeof *all; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = all[device][attribute - 75]; return 0; }
"""


@pytest.fixture
def with_gpus(tmp_path):
    """Run Python beside a stand-in for NVIDIA's driver, which reports those compute capabilities."""
    require(compiler := shutil.which("cc"), "there is no C compiler")
    (tmp_path / "nvidia").mkdir()

    def run(capabilities, program, **settings):
        source = f"int all[][2] = {{{capabilities}}};{DRIVER}"
        subprocess.run(
            [compiler, "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source, text=True
        )
        found = {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": f"{ROOT}:{tmp_path}", **settings}
        return subprocess.run([sys.executable, "-c", program], env=os.environ | found, capture_output=True, text=True)

    return run


def test_a_gpu_too_old_for_cudnn_is_passed_over_with_the_reason(with_gpus):
    choose = """
import sys
from groundglass.models.runtime import choose_runtime
from groundglass.settings import Settings
print(choose_runtime(Settings()).name, "tensorflow" in sys.modules)
"""
    done = with_gpus("{7, 0}", choose, GROUNDGLASS_RUNTIME="auto")
    assert done.stdout == "openvino False\n"
    assert "compute capability 7.0, and cuDNN needs 7.5 or more. Reading on the CPU" in done.stderr
    done = with_gpus("{7, 0}", choose, GROUNDGLASS_RUNTIME="tensorflow-gpu")
    assert (done.returncode, "compute capability 7.0" in done.stderr) == (1, True)
    workers = "from groundglass.models.gpus import visible_gpus; print(*visible_gpus())"
    assert with_gpus("{7, 0}, {7, 5}, {9, 0}", workers, CUDA_VISIBLE_DEVICES="3,4,6").stdout == "4 6\n"


def test_float32_turns_tensorfloat_off():
    tf.config.experimental.enable_tensor_float_32_execution(True)
    runtime.choose_runtime(Settings(runtime="tensorflow"))
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    runtime.choose_runtime(Settings(runtime="tensorflow", precision="float32"))
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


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


def test_a_damaged_cache_is_rebuilt(store, tmp_path, caplog):
    model, settings = install(store / "tiny") / "model.h5", Settings(cache=tmp_path / "cache")

    def answer():
        return runtime.choose_runtime(settings).load(model, "abc", False)(np.zeros((1, 32, 32), np.uint8))

    before, weights = answer(), next(settings.cache.glob("*/abc.bin"))
    layers, whole = weights.with_suffix(".xml"), weights.read_bytes()
    # Only the biases, so that OpenVINO still finds nothing wrong.
    zeroed = whole.replace(np.float32([0, 2]).tobytes(), bytes(8))
    assert zeroed != whole
    for part, damaged in ((weights, zeroed), (layers, b"<net")):
        part.write_bytes(damaged)
        assert answer()["probabilities"] == pytest.approx(before["probabilities"])
    assert caplog.text.count("is damaged") == 2
