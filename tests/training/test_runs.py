"""The commands as a researcher uses them."""

import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import pytest

from groundglass.imaging.window import lung_window
from tests.phantom import chest, picture
from tests.support import contents, until, write
from training.engine.seeding import seed_keras
from training.engine.steps import Steps

SMALL = ("--backbones", "ResNet18,MobileNet", "--weights", "random", "--size", 75, "--views", 1, "--join-epochs", 2)


def results(figures):
    return {name: model["protocols"] for name, model in figures["models"].items()}


def test_a_report_has_three_protocols_and_stands_alone(train, phantoms, elsewhere, tmp_path):
    figures, printed = train("ednc", phantoms, "--unseen", elsewhere, *SMALL, "--epochs", 2, "--repeats", 2)
    assert figures["protocols"] == ["by image", "by patient", "unseen site"]
    for model in figures["models"].values():
        assert [own["splits"] for own in model["protocols"].values()] == [2, 2, 2]
        accuracy = model["protocols"]["by patient"]["metrics"]["accuracy"]
        assert accuracy["low"] <= accuracy["value"] <= accuracy["high"]
    assert len(figures["models"]["F-EDNC"]["learning_curves"]["by image"]["val_loss"]) == 2
    assert figures["models"]["F-EDNC"]["megabytes"] > 40
    assert {row["against"] for row in figures["mann_whitney"]} >= {"ResNet18", "Histogram baseline"}
    html = (tmp_path / "out/report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:)', html)
    assert re.search(r"<th>F-EDNC</th>\s*<td>97.75%</td>", html)
    assert len(re.findall(r"F-EDNC .*published: 97.75%", printed)) == 1
    # The phantom's opacities show in its histogram.
    assert "no evidence of reading the lungs" in html
    assert "no evidence of reading the lungs" in printed


def test_a_killed_run_goes_on_where_it_stopped(train, phantoms, tmp_path):
    arguments = ["select", phantoms, *SMALL[:-2], "--epochs", 20, "--repeats", 1]
    done = tmp_path / "out/work/networks"
    command = [sys.executable, "-m", "training", *map(str, arguments), "--out", tmp_path / "out"]
    quiet = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    with (tmp_path / "log").open("wb") as log, subprocess.Popen(command, stderr=log, env=quiet) as process:
        while not list(done.glob("?" * 20 + ".npz")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    before = {path: path.stat().st_mtime_ns for path in done.glob("?" * 20 + ".npz")}
    assert len(before) < 4
    assert b"CUDA error" not in (tmp_path / "log").read_bytes()
    resumed, _ = train(*arguments)
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert results(resumed) == results(train(*arguments, "--work", tmp_path / "fresh")[0])


def test_initial_weights_do_not_depend_on_who_else_draws_random_numbers():
    def weights(seed, draws):
        seed_keras(seed)
        random.randbytes(draws)
        return keras.initializers.GlorotUniform()((2, 2)).numpy().tolist()

    assert weights(1, 0) == weights(1, 40) != weights(2, 0)


def test_a_cluster_that_loses_a_worker_gives_the_local_results(train, phantoms, cluster, tmp_path):
    arguments = ["select", phantoms, *SMALL[:-2], "--epochs", 3, "--repeats", 1]
    (address, workers), done = cluster, tmp_path / "out/work/networks"

    def kill_one():
        until(lambda: list(done.glob("?" * 20 + ".npz")), 300)
        workers[0].kill()

    with ThreadPoolExecutor(1) as thread, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Steps, "train", lambda *_, **__: pytest.fail("A backbone was trained here."))
        killing = thread.submit(kill_one)
        spread, _ = train(*arguments, "--cluster", address)
        killing.result()
    assert results(spread) == results(train(*arguments, "--work", tmp_path / "alone")[0])


def test_three_classes_as_the_consensus_papers_data_comes(train, tmp_path):
    heights = {"pCT": (0.3, "right"), "nCT": (0.3, None), "NiCT": (0.0, None)}
    files = {
        f"{name}/{i}.png": picture(lung_window(chest(h + i / 300, side)))
        for name, (h, side) in heights.items()
        for i in range(8)
    }
    figures, _ = train("consensus", write(files, tmp_path / "hust"), "--name", "hust")
    consensus = figures["models"]["Consensus"]
    assert figures["classes"] == ["covid", "no-lung", "non-covid"]
    assert [len(rows) for rows in consensus["protocols"]["by image"]["sweep"].values()] == [9, 9, 9]
    assert consensus["protocols"]["by image"]["metrics"]["accuracy"]["value"] == 1
    assert json.loads((tmp_path / "store/hust-consensus/manifest.json").read_text())["non_informative"] == "no-lung"
    scored, _ = train("evaluate", tmp_path / "hust", "--model", "hust-consensus")
    assert "was built with hust" in scored["warnings"][0]
    assert scored["models"]["hust-consensus"]["protocols"]["hust, slices"]["metrics"]["accuracy"]["value"] == 1


def test_by_image_alone_exports_nothing(train, phantoms, store):
    figures, printed = train("consensus", phantoms, "--protocol", "by-image")
    assert (figures["protocols"], list(store.glob("*"))) == (["by image"], [])
    assert "no model was exported" in printed
    assert "too few" not in printed


def test_weights_that_cannot_be_had_are_an_error_or_a_named_skip(train, phantoms, tmp_path):
    (weights := tmp_path / "weights").mkdir()
    _, printed = train("select", phantoms, "--backbones", "Xception", "--weights", weights, status=2)
    assert "Xception.h5" in printed
    keras.applications.MobileNet(include_top=False, weights=None).save_weights(weights / "MobileNet.weights.h5")
    figures, _ = train("select", phantoms, "--weights", weights, "--size", 75, "--epochs", 1, "--repeats", 1)
    assert sum(note.startswith("Skipped") for note in figures["notes"]) == 15
    assert figures["notes"][-1].endswith("--backbones MobileNet")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["select", "--backbones", "AlexNet"], "Choose from: VGG16"),
        (["select", "--weights", "nowhere"], "give a folder"),
        (["select", "--positive", "flu"], "the classes are: covid, non-covid"),
        (["ednc", "--backbones", "MobileNet", "--weights", "random"], "at least 2 backbones"),
        (["consensus", "--members", "nope"], "no model named"),
        (["default"], "lacks the sets"),
    ],
)
def test_wrong_usage(train, phantoms, arguments, words):
    assert words in train(arguments[0], phantoms, *arguments[1:], status=2)[1]


def test_problems_are_told_before_training_starts(train, phantoms, tmp_path):
    data = write(contents(phantoms) | {"COVID/broken.png": b"\x89PNG"}, tmp_path / "data")
    _, printed = train("select", data, "--backbones", "Xception", "--weights", tmp_path, status=2)
    assert printed.index("broken.png") < printed.index("Xception")
