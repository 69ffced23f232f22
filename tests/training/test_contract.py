"""Every backbone and every ensemble builds, trains, exports, and gives the app the probabilities of its report."""

import keras
import numpy as np
import pytest

from groundglass.models.conversion import convert
from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from training.networks import backbones
from training.networks.table import BACKBONES
from training.recipes.papers import publishing

TINY = ("--weights", "random", "--size", 75, "--epochs", 1, "--repeats", 1, "--batch", 8)
IN_TRIOS = {"MobileNet", "ResNet50V2", "DenseNet201", "DenseNet169", "VGG16", "Xception"}


@pytest.fixture(autouse=True)
def lively_weights(monkeypatch):
    """Left as drawn, many backbones give every image the same features, and any wiring would pass."""
    pretrained = backbones._pretrained

    def with_fitted_statistics(backbone, weights, size):
        network, scaling = pretrained(backbone, weights, size)
        for layer in (
            norms := [layer for layer in network.layers if isinstance(layer, keras.layers.BatchNormalization)]
        ):
            layer.momentum = 0.0
        network(
            np.random.default_rng(0).normal(0, 1 if scaling in ("tf", "torch") else 100, (4, size, size, 3)),
            training=True,
        )
        for layer in norms:
            layer.momentum = 0.99
            layer.moving_variance.assign(layer.moving_variance * 1.5 + 0.01 * np.mean(layer.moving_variance))
        return network, scaling

    monkeypatch.setattr(backbones, "_pretrained", with_fitted_statistics)


@pytest.fixture
def check(train, read, store, phantoms, monkeypatch):
    published, original = [], publishing._publish

    def publish(run, *parts):
        published.append((run, original(run, *parts)))
        return published[-1][1]

    monkeypatch.setattr(publishing, "_publish", publish)
    # TensorFlow is loaded here already. test_runtimes.py converts in a process of its own.
    monkeypatch.setattr("groundglass.models.cache._convert", convert)

    def run(command, *arguments):
        published.clear()
        # Only the first split's models are exported, and test_runs.py covers the others.
        figures, _ = train(command, phantoms, *arguments, "--protocol", "by-patient")
        assert published
        for run, outcome in published:
            name, test = outcome.exported.name, outcome.split.test
            files = {f"{i}.png": run.corpus.samples[index].path.read_bytes() for i, index in enumerate(test)}
            readings = read(files, using=Reader(Settings(), only=name), model=name)
            served = np.array([list(reading["probabilities"].values()) for reading in readings])
            assert served == pytest.approx(outcome.test, abs=2e-3), name
            assert [member["name"] for member in readings[0]["members"]] == list(outcome.members)
            assert ("activation" in readings[0]["key_slices"][0]) == (store / name / "model.h5").exists()
        return figures["models"]

    return run


@pytest.mark.parametrize("backbone", [backbone.name for backbone in BACKBONES if backbone.name not in IN_TRIOS])
def test_backbone(backbone, check, monkeypatch):
    # One forward pass of a few images is quicker than converting the backbone for it.
    monkeypatch.setattr(
        "training.recipes.papers.run.compiled", lambda network, _: lambda rows: network(rows.astype("f")).numpy()
    )
    assert backbone in check("select", *TINY, "--backbones", backbone, "--views", 0)


def test_ednc_with_the_papers_trio(check, store):
    models = check("ednc", *TINY, "--paper", "--views", 1, "--join-epochs", 3)
    assert {name for name in models if "baseline" not in name} == {
        "F-EDNC", "FC-EDNC", "O-EDNC", "CANet", "MobileNet", "ResNet50V2", "DenseNet201",
    }  # fmt: skip
    assert (models["FC-EDNC"]["trainable_parameters"], models["O-EDNC"]["trainable_parameters"]) == (386, 14)
    plain = keras.models.load_model(store / "f-ednc/model.h5")
    assert plain(np.zeros((1, 75, 75, 1)))["probabilities"].shape == (1, 2)


def test_dvx_with_the_papers_trio(check):
    models = check("dvx", *TINY, "--paper", "--tune", "last-block", "--join-epochs", 3, "--learning-rate", 1e-5)
    pairs = {"DenseNet169 + VGG16", "DenseNet169 + Xception", "VGG16 + Xception"}
    assert models.keys() >= {"EnsembleDVX", *pairs}
    assert models["EnsembleDVX"]["trainable_parameters"] == 6 * 10 + 10 + 10 * 2 + 2


def test_whole_fine_tuning_on_live_crops_and_a_consensus_of_the_results(check):
    tuned = check("select", *TINY, "--backbones", "ResNet18,MobileNet", "--tune", "all", "--live", "--crop", "lungs")
    assert tuned["ResNet18"]["trainable_parameters"] > 11e6
    assert list(check("consensus", "--members", "resnet18,mobilenet")["Consensus"]["members"][0]["weights"]) == [
        "resnet18",
        "mobilenet",
    ]


def test_a_consensus_of_backbones(check):
    assert "Consensus" in check("consensus", *TINY, "--backbones", "ResNet18,MobileNet", "--views", 0)


def test_the_classical_consensus(check, store):
    assert len(check("consensus")["Consensus"]["members"][0]["weights"]) == 5
    assert "hold training images" in (store / "consensus/card.md").read_text()
    assert (store / "consensus/.gitignore").read_text() == "*\n"
