"""timm's ResNet18 and ResNet50, which Keras lacks: they pad symmetrically and stride in the 3×3 convolution."""

from typing import Any

import keras
from keras import layers

from training.hub import Tensors, kernel, normalisation

DEPTHS = {"ResNet18": (2, 2, 2, 2), "ResNet50": (3, 4, 6, 3)}


def timm_resnet(name: str, size: int, tensors: Tensors | None) -> keras.Model:
    def unit(x: Any, conv: str, norm: str, filters: int, width: int, stride: int = 1) -> Any:
        if stride > 1 and width > 1:
            x = layers.ZeroPadding2D(width // 2)(x)
        convolution = layers.Conv2D(filters, width, stride, "valid" if stride > 1 else "same", use_bias=False)
        normalise = layers.BatchNormalization(epsilon=1e-5, momentum=0.9)
        x = normalise(convolution(x))
        if tensors:
            convolution.set_weights([kernel(tensors, conv)])
            normalise.set_weights(normalisation(tensors, norm))
        return x

    image = keras.Input((size, size, 3))
    x = layers.ReLU()(unit(image, "conv1", "bn1", 64, 7, 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, depth in enumerate(DEPTHS[name]):
        for block in range(depth):
            prefix, filters, stride = f"layer{stage + 1}.{block}", 64 << stage, 2 if stage and not block else 1
            bottleneck = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
            y = x
            for i, shape in enumerate(bottleneck if name == "ResNet50" else [(filters, 3, stride), (filters, 3, 1)], 1):
                y = unit(layers.ReLU()(y) if i > 1 else y, f"{prefix}.conv{i}", f"{prefix}.bn{i}", *shape)
            if y.shape != x.shape:
                x = unit(x, f"{prefix}.downsample.0", f"{prefix}.downsample.1", y.shape[-1], 1, stride)
            x = layers.ReLU()(layers.Add()([x, y]))
    return keras.Model(image, x)
