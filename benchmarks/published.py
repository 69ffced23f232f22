"""The published app's path: pydicom's usual plug-in, then one `model.predict` a slice with F-EDNC."""

import sys
from pathlib import Path

import cv2
import keras
import numpy as np
import pydicom
from keras import layers

from groundglass.imaging.window import lung_window


def f_ednc() -> keras.Model:
    """Random weights take as long as trained ones."""
    image, applications = keras.Input((224, 224, 3)), keras.applications
    builders = (applications.MobileNet, applications.ResNet50V2, applications.DenseNet201)
    maps = [build(include_top=False, weights=None, input_shape=(224, 224, 3))(image) for build in builders]
    features = layers.Concatenate()([layers.Flatten()(layers.AveragePooling2D(2)(feature_map)) for feature_map in maps])
    return keras.Model(image, layers.Dense(2, "softmax")(layers.Dense(64, "relu")(features)))


def read(model: keras.Model, files: list[Path]) -> None:
    for file in files:
        dataset = pydicom.dcmread(file)
        dataset.pixel_array_options(
            decoding_plugin="pylibjpeg" if dataset.file_meta.TransferSyntaxUID.is_compressed else ""
        )
        grey = lung_window(dataset.pixel_array * float(dataset.RescaleSlope) + float(dataset.RescaleIntercept))
        model.predict(np.dstack([cv2.resize(grey, (224, 224)) / 255] * 3)[None], verbose=0)


if __name__ == "__main__":
    read(keras.models.load_model(sys.argv[1], compile=False), [Path(sys.argv[2])])
