"""What a researcher can choose for a run. The command line holds each paper's defaults."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    command: str
    data: tuple[Path, ...]
    out: Path
    work: Path
    name: str
    """Put before the names of exported models."""
    unseen: tuple[Path, ...] = ()
    positive: str | None = None
    labels: str = ""
    backbones: str | None = None
    weights: str = "auto"
    paper: bool = False
    """Train as the paper did, even where that trains badly."""
    paper_scaling: bool = False
    balance: bool = False
    crop: Literal["lungs", "none"] = "none"
    size: int = 224
    protocol: Literal["both", "by-image", "by-patient"] = "both"
    repeats: int = 5
    seed: int = 0
    epochs: int = 50
    join_epochs: int = 50
    batch: int = 16
    learning_rate: float = 1e-4
    join_learning_rate: float = 1e-3
    fusion_learning_rate: float = 1e-4
    """F-EDNC's."""
    views: int = 0
    live: bool = False
    tune: Literal["none", "last-block", "all"] = "none"
    patience: int = 10
    canet: bool = False
    members: str | None = None
    cluster: str | None = None
