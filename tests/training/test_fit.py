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
from training.engine.acceleration import accelerated
from training.engine.batches import from_feed
from training.engine.fit import Schedule, Trainer, fit_sampled
from training.engine.inference import apply
from training.engine.optimisers import OPTIMISERS
from training.engine.steps import Steps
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
            raise InterruptedError
        return ROWS[indices]

    feed = Feed("rows", (4,), 0, read)
    data = from_feed(feed, labels(noisy), TRAIN, seed=0), from_feed(feed, labels(noisy), VAL)
    return Trainer("test", lambda: heads.joiner(4, 2), Schedule(8, 0.05, **schedule), folder).fit(*data, 0)


def test_a_fit_resumes_at_its_last_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(InterruptedError):
        fitted(tmp_path / "a", fail_after=35)
    resumed, whole = fitted(tmp_path / "a", fail_after=40), fitted(tmp_path / "b")
    assert resumed.history["loss"] == pytest.approx(whole.history["loss"])
    assert resumed.load().get_weights()[0] == pytest.approx(whole.load().get_weights()[0])


def test_patience_stops_early_and_keeps_the_best_epoch(tmp_path):
    result = fitted(tmp_path, noisy=True, keep_best=True, patience=3)
    assert len(result.history["loss"]) == 4
    loss = -np.log(apply(result.load(), ROWS[VAL])[np.arange(40), labels(True)[VAL]]).mean()
    assert loss == pytest.approx(result.history["val_loss"][0], abs=1e-4)


def small_network():
    image = keras.Input((6, 6, 1))
    x = keras.layers.BatchNormalization(momentum=0.5, scale=False)(keras.layers.Conv2D(3, 3, use_bias=False)(image))
    x = keras.layers.Dropout(0.3)(keras.layers.Flatten()(keras.layers.ReLU()(x)))
    return keras.Model(image, keras.layers.Dense(2, "softmax")(x))


def test_a_fit_does_not_depend_on_what_its_trainer_fitted_before(tmp_path):
    images = np.random.default_rng(0).normal(size=(120, 6, 6, 1)).astype(np.float32)
    feed, schedule = Feed("images", (6, 6, 1), 0, lambda rows, _: images[rows]), Schedule(6, 0.05, patience=2)
    data = from_feed(feed, labels(True), TRAIN, seed=0), from_feed(feed, labels(True), VAL)
    used, new = (Trainer("test", small_network, schedule, tmp_path / name) for name in ("used", "new"))
    first, second, alone = used.fit(*data, 0), used.fit(*data, 1), new.fit(*data, 1)
    assert second.history["loss"] == pytest.approx(alone.history["loss"]) != first.history["loss"]
    for one in (first, second):
        assert used.apply(one, images) == pytest.approx(apply(one.load(), images), abs=1e-5)


def test_the_fused_normalisation_trains_as_keras_own_does():
    images = np.random.default_rng(0).normal(3, 2, size=(64, 6, 6, 1)).astype(np.float32)
    plain = small_network()
    twin = accelerated(plain, bfloat16=False)
    assert twin(images, training=True).numpy() == pytest.approx(plain(images, training=True).numpy(), abs=1e-4)
    for ours, theirs in zip(twin.get_weights(), plain.get_weights(), strict=True):
        assert ours == pytest.approx(theirs, rel=2e-3)


@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_fused_optimiser_steps_as_keras_own_does(name):
    def after_steps(optimiser):
        weights = keras.Variable(ROWS[0])
        for gradient in ROWS[1:9]:
            optimiser.apply([tf.constant(gradient)], [weights])
        return weights.numpy()

    theirs = after_steps(getattr(keras.optimizers, name)(0.1))
    assert after_steps(OPTIMISERS[name](0.1)) == pytest.approx(theirs, abs=1e-5)


def test_a_sampled_fit_takes_exactly_the_steps_asked_for(tmp_path, monkeypatch):
    def build():
        image = keras.Input((2, 2, 1))
        return keras.Model(image, {"kind": keras.layers.Dense(2, dtype="float32")(keras.layers.Flatten()(image))})

    steps, train = [], Steps.train
    monkeypatch.setattr(Steps, "train", lambda *arguments: steps.append(1) or train(*arguments))
    fit_sampled("test", build, lambda rng: [(rng.random((2, 2)), {"kind": np.array(1)})], "", 199, 1e-3, 0, tmp_path)
    assert len(steps) == 199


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
from training.engine import fit, steps
mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
fit.strategy = steps.strategy = lambda: mirrored
print(apply(fitted(pathlib.Path({str(tmp_path / "two")!r})).load(), ROWS)[0, 0])
"""
    alone = apply(fitted(tmp_path).load(), ROWS)[0, 0]
    assert float(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) == pytest.approx(alone, abs=1e-3)
