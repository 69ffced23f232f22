"""What we are measured against."""

import importlib
from pathlib import Path
from unittest import mock

from keras import layers

from groundglass.imaging.dicom import codecs
from groundglass.imaging.files import Spool, files_at
from groundglass.models.manifest import Manifest, Member
from groundglass.reading.reader import Choices, Reader
from training.engine import export
from training.networks import assembly, heads, table
from training.networks.backbones import load_backbone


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


def install_f_ednc(folder: Path) -> None:
    """F-EDNC as `groundglass-train ednc --paper` exports it, activation map included, on random weights."""
    image, branches, backbones = layers.Input((224, 224, 1), name="image"), [], table.named(table.TRIOS["ednc"])
    for backbone in backbones:
        trunk = load_backbone(backbone, "random", 224, paper_scaling=True)
        head = heads.ednc_head(assembly.pooled(trunk.output).shape[1:], 2)
        branches.append(assembly.branch(image, backbone.name, trunk, head))
    fusion = assembly.fused(branches, heads.ednc_head([sum(part.features.shape[-1] for part in branches)], 2))
    with export.staged(folder) as staging:
        files = export.save_network(assembly.assemble(image, branches, fusion.probabilities, 0, fusion), staging)
        manifest = Manifest(
            version=export.version_of(files),
            description="F-EDNC on random weights",
            size=224,
            files=files,
            network=export.NETWORK,
            bfloat16=True,
            classes=("covid", "non-covid"),
            positive="covid",
            crop="none",
            members=tuple(Member(name=backbone.name, weight=1 / 3) for backbone in backbones),
            join="network",
            prevalence=0.5,
        )
        export.describe(staging, manifest, manifest.description)
