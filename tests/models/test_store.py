import json

import h5py
import keras
import numpy as np
import pytest

from groundglass.errors import ChoiceError, SetupError
from groundglass.models.store import Store, sha256
from groundglass.reading.reader import Reader
from groundglass.settings import Settings, bundled
from groundglass.web import create_app
from tests.phantom import named, volume
from tests.stored_models import brightness_network, install
from tests.support import form


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rehash(folder):
    edit_manifest(folder, files={"model.h5": sha256(folder / "model.h5")})


def from_keras_2(folder):
    with h5py.File(folder / "model.h5", "r+") as file:
        file.attrs["keras_version"] = "2.11.0"
    rehash(folder)


def with_lambda(folder):
    image = keras.Input((32, 32, 1))
    install(folder, keras.Model(image, {"members": keras.layers.Lambda(lambda x: x)(image)}))


def not_hdf5(folder):
    (folder / "model.h5").write_bytes(b"junk")
    rehash(folder)


FAULTS = {
    "changed": (lambda folder: (folder / "model.h5").write_bytes(b"\x89HDF"), "does not match the hash"),
    "lfs": (
        lambda folder: (folder / "model.h5").write_text("version https://git-lfs.github.com/spec/v1\n"),
        "git lfs pull",
    ),
    "missing": (lambda folder: (folder / "model.h5").unlink(), "cannot be read"),
    "keras-2": (from_keras_2, "Keras 2.11.0"),
    "lambda": (with_lambda, "Lambda layer"),
    "junk": (not_hdf5, "not a Keras model"),
    "newer": (lambda folder: edit_manifest(folder, format=99), "Upgrade"),
    "unhashed": (lambda folder: edit_manifest(folder, files={}), "needs a hash"),
    "outside": (lambda folder: edit_manifest(folder, network="../model.h5"), "not valid"),
    "classes": (lambda folder: edit_manifest(folder, classes=["covid", "b", "c"]), "size, classes or members"),
    "size": (lambda folder: edit_manifest(folder, size=64), "size, classes or members"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_model_says_what_is_wrong(fault, store):
    spoil, words = FAULTS[fault]
    spoil(install(store / "broken"))
    with pytest.raises(SetupError, match=words):
        Reader(Settings(runtime="tensorflow"), only="broken")


def test_the_other_models_still_serve(store, caplog):
    install(store / "good")
    from_keras_2(install(store / "old"))
    client = create_app().test_client()
    assert "The model old is not served" in caplog.text
    assert "Keras 2.11.0" in caplog.text
    health = client.get("/healthz").json
    assert (health["models"], health["failed_models"]) == (["default", "good"], ["old"])
    for model, status in (("good", 200), ("default", 200), ("old", 400)):
        assert client.post("/api/v1/readings", data=form(named(volume(5)), model=model)).status_code == status
    assert "&lt;script&gt;" in client.get("/models").text


def test_an_export_sets_a_different_model_aside(store):
    first = sha256(install(store / "mine") / "model.h5")
    install(store / "mine", brightness_network([1, 0], [0, 0]))
    assert [sha256(path) for path in store.glob(".replaced/mine-*/model.h5")] == [first]
    assert Store(store).names == ["default", "mine"]


def test_a_name_is_never_a_path(store):
    with pytest.raises(ChoiceError, match="Choose from: default"):
        Store(store).model("../model_store/default")


def test_the_bundled_models_are_small():
    assert sum(file.stat().st_size for file in bundled("model_store").glob("[!.]*/*")) <= 30e6


FORMAT_1 = {
    "format": 1, "version": "6c3774f91e47", "description": "A format 1 model", "size": 32, "network": "model.h5",
    "bfloat16": False, "kind": "classifier", "classes": ["covid", "non-covid"], "positive": "covid",
    "non_informative": None, "crop": "lungs", "members": [{"name": "only", "weight": 1.0, "file": None}],
    "join": "network", "default_point": "balanced", "disagreement": 0.5, "prevalence": 0.5,
    "operating_points": [
        {"name": "balanced", "threshold": 0.5, "sensitivity": 0.783, "specificity": 0.836, "doubt": [0.31, 0.69]}
    ],
    "study_band": [0.05, 0.15], "study_offset": -0.68, "trained_on": ["ucsd"],
}  # fmt: skip


def test_a_format_1_model_opens_whole_and_keeps_its_rule(store, read):
    folder = install(store / "old", brightness_network([0, 0], [1, 0]))
    stored = FORMAT_1 | {"files": {"model.h5": sha256(folder / "model.h5")}}
    (folder / "manifest.json").write_text(json.dumps(stored | {"bfloat16_finder_from": 50}))
    using = Reader(Settings(), only="old")
    assert stored.items() <= using.classifiers["old"].manifest.model_dump(mode="json").items()
    [lone], [study] = (read(named(items), using=using, model="old") for items in (volume(9)[4:5], volume(9)))
    assert (lone["verdict"], study["verdict"]) == ("covid", "indeterminate")
    assert study["probabilities"]["covid"] == pytest.approx(1 / (1 + np.exp(0.68 - 1)), abs=1e-3)
