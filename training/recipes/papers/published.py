"""The papers' own figures, for a report to show beside the run's."""

from dataclasses import dataclass

from training.recipes.papers.options import Options


@dataclass(frozen=True)
class Paper:
    name: str
    data: str
    accuracies: dict[str, float]
    """By image, under the names that a run gives its models."""


EDNC = Paper(
    "EDNC",
    "SARS-CoV-2 CT-scan",
    {
        "F-EDNC": 0.9775,
        "FC-EDNC": 0.9755,
        "O-EDNC": 0.9612,
        "CANet": 0.9224,
        "MobileNet": 0.951,
        "ResNet50V2": 0.941,
        "DenseNet201": 0.939,
        "VGG16": 0.892,
        "ResNet50": 0.729,
    },
)
DVX = Paper(
    "EnsembleDVX",
    "SARS-CoV-2 CT-scan",
    {
        "EnsembleDVX": 0.977,
        "DenseNet169 + Xception": 0.976,
        "VGG16 + Xception": 0.974,
        "DenseNet169 + VGG16": 0.972,
        "DenseNet169": 0.964,
        "VGG16": 0.951,
        "Xception": 0.951,
        "DenseNet201": 0.948,
        "ResNet50": 0.943,
    },
)
CONSENSUS = Paper(
    "weighted consensus",
    "HUST-19",
    {
        "Consensus": 0.99645,
        "logistic-regression": 0.99594,
        "svm": 0.99594,
        "nearest-neighbours": 0.99391,
        "decision-tree": 0.97105,
        "random-forest": 0.99594,
    },
)
ET_NET_FOLDS = (0.9818, 0.9798, 0.9757, 0.9838, 0.9676)
"""The published accuracies that the EnsembleDVX paper tests its own against."""


def paper_of(options: Options) -> Paper | None:
    """The paper whose method the run follows. None has a consensus of networks."""
    if options.command == "consensus":
        return None if options.backbones or options.members else CONSENSUS
    return EDNC if options.tune == "none" else DVX
