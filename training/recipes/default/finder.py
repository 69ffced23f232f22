"""What the lung finder is shown: first the images that have masks, then all of them and what it must refuse."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundglass.arrays import Array, Grey
from groundglass.imaging.crop import Box, frame_of, prepare
from groundglass.models.manifest import PICTURE_KINDS
from groundglass.reading.masks import TYPICAL
from training.augment import acquisition, lesions, look_alikes, out_of_distribution
from training.data.examples import UNKNOWN, Example, Rng, Sampler, soft_masks
from training.engine.batches import Draw
from training.recipes.default.sources import NEGATIVE_STUDIES, POSITIVE_STUDIES, VOLUMES

SIZE = 128
MASKED_SHARES = {"medseg-volumes": 0.35, NEGATIVE_STUDIES: 0.45, "medseg-slices": 0.13, "coronacases": 0.07}
SHARES = {
    NEGATIVE_STUDIES: 0.33,
    POSITIVE_STUDIES: 0.06,
    "medseg-volumes": 0.13,
    "medseg-slices": 0.06,
    "coronacases": 0.07,
    "sars-cov-2": 0.09,
    "ucsd": 0.13,
    "iq-oth-nccd": 0.07,
    "tcia-volumes": 0.03,
    "tcga-luad": 0.03,
}
STANDARD_WINDOW = (NEGATIVE_STUDIES, "medseg-volumes", "tcia-volumes", "tcga-luad", "sars-cov-2")


def teacher_sampler(examples: Sequence[Example]) -> Draw:
    masked = [example for example in examples if example.sample.lung_mask or example.sample.opacity_mask]
    donors, sampler = _donors(masked), Sampler([example.shrunk(208) for example in masked], MASKED_SHARES)
    return lambda rng: [_view(_varied(sampler.draw(rng), donors, rng), "", rng)]


def finder_sampler(examples: Sequence[Example]) -> Draw:
    donors, sampler = _donors(examples), Sampler([example.shrunk(208) for example in examples], SHARES)
    volumes = out_of_distribution.volumes_of([example for example in examples if example.sample.source in VOLUMES])
    windowed = [e for e in sampler.examples if e.sample.source in STANDARD_WINDOW and e.lung_share > 0.03]

    def draw(rng: Rng) -> list[tuple[Array, dict[str, Array]]]:
        example, choice = sampler.draw(rng), rng.random()
        if choice < 0.15 and volumes:
            example, kind = _replaced(example, out_of_distribution.other_plane(volumes, rng), UNKNOWN), "not-axial"
        elif choice < 0.23:
            source = windowed[rng.integers(len(windowed))]
            example, kind = replace(source, grey=out_of_distribution.other_window(source.grey, rng)), "wrong-window"
        elif choice < 0.34:
            example, kind = _replaced(example, out_of_distribution.synthetic(rng), 0), "not-chest-ct"
        elif choice < 0.36:
            example, kind = (
                _replaced(example, out_of_distribution.scrambled(example.grey, rng), UNKNOWN),
                "not-chest-ct",
            )
        else:
            example, kind = _varied(example, donors, rng), _kind_of(example)
        return [_view(example, kind, rng)]

    return draw


def _donors(examples: Sequence[Example]) -> list[Array]:
    return lesions.donors_of([example for example in examples if example.lung.min() >= 0])


def _replaced(like: Example, grey: Grey, mask: int) -> Example:
    return replace(like, grey=grey, masks=np.full((*grey.shape, 3), mask, np.int8))


def _kind_of(example: Example) -> str:
    """Empty for a borderline case, which teaches nothing."""
    if example.lung_share < 0.015:
        return "no-lung" if example.lung_share < 0.002 and example.sample.source in VOLUMES else ""
    solid_black = np.mean(example.grey[example.lung > 0] < 6) > 0.45
    return "" if solid_black else "chest"


def _varied(example: Example, donors: Sequence[Array], rng: Rng) -> Example:
    """Lung stays lung however dense it is."""
    if example.lung.min() >= 0 and example.lung_share > 0.02:
        choice = rng.random()
        if choice < 0.3:
            example = lesions.any_opacity(example, donors, rng)
        elif choice < 0.42:
            example = look_alikes.other_disease(example, rng)
        elif choice < 0.55:
            example = look_alikes.shallow_breath(example, rng)
    return replace(example, grey=acquisition.rewindow(example.grey, rng))


def _view(example: Example, kind: str, rng: Rng) -> tuple[Array, dict[str, Array]]:
    """The whole field, a crop to the lungs, or a small picture on a viewer's background; now and then turned."""
    whole, choice = Box.whole(example.grey), rng.random()
    if choice < 0.3 and example.lung.min() >= 0 and example.lung_share > 0.02:
        box = acquisition.jitter(example.box, rng, -0.07, 0.2)
    else:
        box = acquisition.jitter(whole, rng, -0.15, 0.06) if choice < 0.87 else acquisition.jitter(whole, rng, 0, 0.45)
    example = acquisition.reframe(example, box, rng, fill=[None, 0, 0, 255][rng.integers(4)])
    turns = int(rng.integers(4)) if rng.random() < 0.4 else 0
    example = acquisition.turned(example, rng.random() < 0.5, turns)
    grey = acquisition.rescan(example.grey, rng)
    example = replace(example, grey=acquisition.annotate(grey, rng) if rng.random() < 0.2 else grey)
    example = example.cut(frame_of(example.grey))
    # Some of tcga-luad's patients lie prone or on their side.
    upright = kind not in ("not-axial", "not-chest-ct") and example.sample.source != "tcga-luad"
    return prepare(example.grey, Box.whole(example.grey), SIZE), {
        "outlines": soft_masks(example.masks[..., :TYPICAL], SIZE // 2, SIZE // 2),
        "kind": np.array(PICTURE_KINDS.index(kind) if kind else UNKNOWN),
        "turns": np.array(turns if upright else UNKNOWN),
    }
