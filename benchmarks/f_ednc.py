"""The table's rows for F-EDNC, the model that the published app serves."""

from pathlib import Path

from keras import layers

from benchmarks.server import API, worker
from benchmarks.studies import Files
from benchmarks.table import row
from benchmarks.timing import seconds
from groundglass.models.manifest import Manifest, Member
from groundglass.models.store import Store
from training.engine import export
from training.networks import assembly, heads, table
from training.networks.backbones import load_backbone

NAME = "f-ednc"


def served(title: str, store: Path, one: tuple[Files, float], whole: tuple[Files, float]) -> None:
    """`one` slice and the `whole` study come with the published path's times."""
    (files, theirs), (study, theirs_whole) = one, whole
    for precision in ("auto", "float32") if Store(store).model(NAME).manifest.bfloat16 else ("float32",):
        name = f"{title}, {'bfloat16' if precision == 'auto' else precision}"
        with worker(GROUNDGLASS_MODEL_STORE=str(store), GROUNDGLASS_PRECISION=precision) as server:
            post = server.poster(API, files, model=NAME)
            row(f"{name}: one slice", seconds(post, 15, before=server.settle), ("published", theirs))
            ours = server.seconds(server.poster(API, study, model=NAME), 1)
            row(f"{name}: {len(study)} slices", ours, ("published", theirs_whole))


def install_untrained(store: Path) -> None:
    """F-EDNC as `groundglass-train ednc --paper` exports it, activation map included, on random weights."""
    image, branches, backbones = layers.Input((224, 224, 1), name="image"), [], table.named(table.TRIOS["ednc"])
    for backbone in backbones:
        trunk = load_backbone(backbone, "random", 224, paper_scaling=True)
        head = heads.ednc_head(assembly.pooled(trunk.output).shape[1:], 2)
        branches.append(assembly.branch(image, backbone.name, trunk, head))
    fusion = assembly.fused(branches, heads.ednc_head([sum(part.features.shape[-1] for part in branches)], 2))
    with export.staged(store / NAME) as staging:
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
