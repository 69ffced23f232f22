"""The 18 backbones of the two papers, and ResNet18."""

from dataclasses import dataclass

from training.errors import TrainingError


@dataclass(frozen=True)
class Backbone:
    name: str
    """As in keras.applications."""
    scaling: str
    """What Keras's weights expect; a key of `backbones.SCALINGS`."""
    papers: tuple[str, ...]
    timm: str | None = None
    last_block: int = 2
    """The fewest convolutions that its last block has."""


EDNC, DVX, BOTH = ("ednc",), ("dvx",), ("ednc", "dvx")
BACKBONES = (
    Backbone("VGG16", "caffe", BOTH, "vgg16.tv_in1k", last_block=3),
    Backbone("VGG19", "caffe", BOTH, last_block=4),
    Backbone("InceptionV3", "tf", BOTH),
    Backbone("InceptionResNetV2", "tf", EDNC),
    Backbone("Xception", "tf", BOTH),
    Backbone("ResNet18", "torch", (), "resnet18.a1_in1k"),
    Backbone("ResNet50", "caffe", BOTH, "resnet50.a1_in1k"),
    Backbone("ResNet101", "caffe", EDNC),
    Backbone("ResNet50V2", "tf", BOTH),
    Backbone("ResNet101V2", "tf", EDNC),
    Backbone("ResNet152V2", "tf", EDNC),
    Backbone("DenseNet121", "torch", DVX, last_block=8),
    Backbone("DenseNet169", "torch", DVX, last_block=8),
    Backbone("DenseNet201", "torch", BOTH, "densenet201.tv_in1k", last_block=8),
    Backbone("MobileNet", "tf", BOTH),
    Backbone("MobileNetV2", "tf", BOTH, last_block=4),
    Backbone("MobileNetV3Small", "built-in", EDNC),
    Backbone("NASNetMobile", "tf", EDNC),
    Backbone("EfficientNetB7", "built-in", EDNC),
)
SOURCES = ("auto", "keras", "huggingface", "random")
"""Where weights come from, besides a folder."""
TRIOS = {"ednc": "MobileNet,ResNet50V2,DenseNet201", "dvx": "DenseNet169,VGG16,Xception"}


def named(names: str) -> list[Backbone]:
    """From a comma-separated list, in any case; `all` is the whole table."""
    table = {backbone.name.lower(): backbone for backbone in BACKBONES}
    wanted = (
        table if names == "all" else dict.fromkeys(name.strip().lower() for name in names.split(",") if name.strip())
    )
    if unknown := [name for name in wanted if name not in table]:
        raise TrainingError(
            f"There is no backbone {unknown[0]!r}. Choose from: {', '.join(b.name for b in BACKBONES)}."
        )
    return [table[name] for name in wanted]
