import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import ROOT
from training.data.examples import UNKNOWN
from training.data.feeds import Feed
from training.engine import checkpoint, losses
from training.engine.batches import from_feed
from training.engine.fit import Schedule, fit, fit_sampled
from training.engine.inference import apply
from training.networks import heads

ROWS = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
TRAIN, VAL = np.arange(80), np.arange(80, 120)


def labels(noisy):
    return ((ROWS[:, 0] > 0) ^ (noisy & (np.arange(120) >= 80))).astype(int)


def fitted(folder, noisy=False, fail_after=None, **schedule):
    calls = []

    def read(indices, _):
        calls.append(1)
        if len(calls) == fail_after:
            raise KeyboardInterrupt
        return ROWS[indices]

    feed = Feed("rows", (4,), 0, read)
    data = from_feed(feed, labels(noisy), TRAIN, seed=0), from_feed(feed, labels(noisy), VAL)
    return fit("test", lambda: heads.joiner(4, 2), *data, Schedule(8, 0.05, **schedule), 0, folder)


def test_a_fit_resumes_at_its_last_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(tf.errors.OpError):
        fitted(tmp_path / "a", fail_after=9)
    resumed, whole = fitted(tmp_path / "a", fail_after=13), fitted(tmp_path / "b")
    assert resumed.history["loss"] == pytest.approx(whole.history["loss"])
    assert resumed.network.get_weights()[0] == pytest.approx(whole.network.get_weights()[0])


def test_patience_stops_early_and_keeps_the_best_epoch(tmp_path):
    result = fitted(tmp_path, noisy=True, patience=3)
    assert len(result.history["loss"]) == 4
    loss = -np.log(apply(result.network, ROWS[VAL])[np.arange(40), labels(True)[VAL]]).mean()
    assert loss == pytest.approx(result.history["val_loss"][0], abs=1e-4)


def test_a_sampled_fit_takes_exactly_the_steps_asked_for(tmp_path):
    built = []

    def build():
        image = keras.Input((2, 2, 1))
        built.append(
            keras.Model(image, {"kind": keras.layers.Dense(2, dtype="float32")(keras.layers.Flatten()(image))})
        )
        return built[-1]

    fit_sampled("test", build, lambda rng: [(rng.random((2, 2)), {"kind": np.array(1)})], "", 199, 1e-3, 0, tmp_path)
    assert int(built[0].optimizer.iterations) == 199


def test_unknown_targets_cost_nothing():
    logits = np.full((2, 4, 4, 2), 5, np.float32)
    assert float(losses.mask_loss(np.full_like(logits, UNKNOWN), logits)) == 0
    assert list(losses.member_loss(np.float32([UNKNOWN, 0]), np.full((2, 3), 5, np.float32)) > 0) == [False, True]


def test_two_views_of_an_image_that_disagree_cost_more():
    unlabelled = np.float32([UNKNOWN, UNKNOWN])
    apart, together = (losses.member_loss(unlabelled, np.float32([[3], [other]])) for other in (-3, 3))
    assert float(apart[0]) > float(together[0]) == 0


def test_several_devices_train_the_same_network(tmp_path):
    """Two logical CPUs stand in for two GPUs."""
    program = f"""
import pathlib, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.training.test_fit import ROWS, apply, fitted
from training.engine import fit
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
fit.strategy = lambda: mirrored
print(apply(fitted(pathlib.Path({str(tmp_path / "two")!r})).network, ROWS)[0, 0])
"""
    alone = apply(fitted(tmp_path).network, ROWS)[0, 0]
    assert float(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) == pytest.approx(alone, abs=1e-3)
