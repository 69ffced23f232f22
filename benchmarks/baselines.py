"""What we are measured against."""

import importlib
from pathlib import Path
from unittest import mock

from groundglass.imaging.dicom import codecs
from groundglass.imaging.files import Spool, files_at
from groundglass.reading.reader import Choices, Reader


def read(reader: Reader, study: Path) -> None:
    with Spool() as spool:
        [result] = reader.read(study.name, files_at(study), Choices(one_study=True), spool)
    if result.status != "read":
        raise RuntimeError(result.message)


def read_tuned(tensorflow: Reader, study: Path) -> None:
    """Our networks on every slice, by a batched `tf.function`, with pydicom's usual plug-in on a thread pool."""
    classifier = tensorflow.classifiers["default"]
    with (
        mock.patch.object(codecs, "decode", _decode_with_pylibjpeg),
        mock.patch.object(classifier, "manifest", classifier.manifest.model_copy(update={"slab_mm": None})),
    ):
        read(tensorflow, study)


def _decode_with_pylibjpeg(syntax: str, data: bytes, shape: tuple[int, int], dtype: object) -> object:
    """The benchmark's compressed study is JPEG Lossless."""
    return importlib.import_module("libjpeg").decode(data).view(dtype)
