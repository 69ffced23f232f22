import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import require
from training.engine.inference import apply
from training.engine.seeding import seed_keras
from training.errors import WeightsUnavailable
from training.networks import assembly, graphs, heads, table
from training.networks.backbones import SCALINGS, load_backbone

# From timm 1.0.32's forward_features on the picture below: each position's channels, summed with weights cos(channel).
TIMM = {
    "ResNet18": [4.163, -5.712, -5.747, -6.301, -16.378, -9.73, 1.133, -17.485, -17.462],
    "ResNet50": [-0.926, -3.465, -7.15, -7.859, -14.154, -22.194, -7.858, -14.095, -14.786],
    "VGG16": [2.143, 0.826, 8.871, 4.24, 12.117, -5.804, 10.845, 22.432, 4.112],
    "DenseNet201": [23.818, 26.658, 23.991, 47.728, 75.969, 70.004, 21.219, 41.671, 39.159],
}


@pytest.mark.parametrize("name", TIMM)
def test_ported_weights_give_timms_features(name):
    try:
        network = load_backbone(*table.named(name), "huggingface", 96, paper_scaling=False)
    except WeightsUnavailable as error:
        require(False, str(error))
    y, x = np.mgrid[:96, :96]
    grey = (127 + 80 * np.sin(x / 5) * np.cos(y / 9) + x * y % 40).astype(np.uint8)
    features = apply(network, grey[None, ..., None])
    assert (features @ np.cos(np.arange(features.shape[-1]))).ravel() == pytest.approx(TIMM[name], abs=0.02)


@pytest.mark.parametrize("backbone", [b for b in table.BACKBONES if b.name != "ResNet18"], ids=lambda b: b.name)
def test_each_scaling_is_keras_own(backbone):
    module = sys.modules[getattr(keras.applications, backbone.name).__module__]
    scale, offset = SCALINGS[backbone.scaling]
    assert module.preprocess_input(np.full((1, 1, 1, 3), 200.0)).ravel() == pytest.approx(
        200 * scale + offset, abs=1e-4
    )


def test_a_graft_computes_what_its_original_does():
    """With the two kinds of step that HDF5 cannot hold."""
    custom = sys.modules[keras.applications.InceptionResNetV2.__module__].CustomScaleLayer(0.17)
    start, other = keras.Input((8, 8, 2)), keras.Input((8, 8, 2))
    original = keras.Model(start, (custom([start, keras.layers.Conv2D(2, 1)(start)]) + 3.0) * 0.5)
    copy = keras.Model(other, graphs.graft(original, other, "copy"))
    images = np.random.default_rng(0).random((2, 8, 8, 2))
    assert apply(copy, images) == pytest.approx(apply(original, images), abs=1e-6)


def test_the_activation_map_is_grad_cam():
    seed_keras(0)
    image, trunk_image = keras.Input((14, 14, 1)), keras.Input((14, 14, 1))
    trunk = keras.Model(trunk_image, keras.layers.Conv2D(6, 3, padding="same", activation="tanh")(trunk_image))
    head = heads.ednc_head((7, 7, 6), 2)
    member = assembly.branch(image, "a", trunk, head)
    x = np.random.default_rng(0).normal(size=(1, 14, 14, 1)).astype(np.float32)
    feature_map = trunk(x)
    with tf.GradientTape() as tape:
        tape.watch(feature_map)
        logs = tf.math.log(head(assembly.pooled(feature_map)))
        lead = logs[0, 1] - logs[0, 0]
    expected = np.maximum(feature_map.numpy() @ tape.gradient(lead, feature_map).numpy().sum(axis=(0, 1, 2)), 0)
    ours = assembly.assemble(image, [member], member.probabilities, positive=1)(x)["activation"]
    assert expected.any()
    assert ours.numpy()[..., 0] == pytest.approx(expected, abs=1e-4)
