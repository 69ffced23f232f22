"""The scans that a study model is fitted to: whole ones, parts of them, and negative ones with findings painted in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from tqdm import tqdm

from groundglass.imaging.volume import Slice, Volume
from groundglass.imaging.window import from_lung_window
from groundglass.reading import slabs
from groundglass.reading.scoring import Scorer
from groundglass.reading.study import StudyReader
from training.augment import lesions, look_alikes
from training.data.examples import Example, Rng
from training.data.labels import POSITIVE
from training.data.studies import Case
from training.evaluation.prediction import examine
from training.evaluation.study_fit import PAINTED, PART, LabelledScan

PART_SHARES = (0.1, 0.25, 0.5)
IN_DOUBT = 0.5
"""The label of a lone focus of ground glass, or of ground glass in one lung: they have too many other causes."""
FOCI = ((1, IN_DOUBT), (4, 1.0), (10, 1.0))
"""How many foci are painted, and the label."""
PLAIN = 0.15
"""The faintest that a painted study's ground glass is, so that its label can be seen."""
MOST_PAINTED = 12
"""Patients. Painting a scan takes as long as reading it ten times."""


def study_scans(cases: Sequence[Case], reader: StudyReader, seed: int) -> list[LabelledScan]:
    rng, scans = np.random.default_rng(seed), list[LabelledScan]()
    for case in tqdm(cases, "Reading studies", leave=False, mininterval=1):
        for scan in filter(None, (examined.scan for examined in examine(case, reader))):
            whole = LabelledScan(scan, float(case.sample.label == POSITIVE), case.sample.patient)
            scans += [whole, *_parts(whole, case)]
            if not whole.covid and len({own.patient for own in scans if own.kind == PAINTED}) < MOST_PAINTED:
                scans += _painted(whole, case, reader.scorer, rng)
    return scans


def _parts(whole: LabelledScan, case: Case) -> Iterator[LabelledScan]:
    """Runs of slabs. Of a positive scan, only those that its slices' own labels show to be largely diseased."""
    scored = [slab for slab in whole.scan.slabs if slab.score]
    diseased = {sample.path.name for sample in case.samples if sample.label == POSITIVE}
    for length in {max(3, round(share * len(scored))) for share in PART_SHARES}:
        for run in (scored[start : start + length] for start in range(0, len(scored) - length + 1, length)):
            shows = np.mean([slab.slices[0].file in diseased for slab in run]) >= 0.4
            if any(slab.chest for slab in run) and (shows or not whole.covid):
                yield replace(whole, scan=replace(whole.scan, slabs=run), kind=PART)


def _painted(whole: LabelledScan, case: Case, scorer: Scorer, rng: Rng) -> Iterator[LabelledScan]:
    stack = []
    for slab in whole.scan.slabs:
        if slab.score and (grey := slabs.load(slab.slices).grey) is not None:
            masks = np.zeros((*grey.shape, 3), np.int8)
            masks[..., 0] = slab.score.masks.drawn()[0]
            stack.append(Example(case.sample, grey, masks, covid=False).shrunk(384))
    breath = int(rng.integers(2**32))
    hazy = [look_alikes.shallow_breath(example, np.random.default_rng(breath)) for example in stack]
    # Every second painting is into the hazy lungs, so that the breath-hold does not tell the label.
    diseased = [(lesions.foci((stack, hazy)[i % 2], count, rng, PLAIN), covid) for i, (count, covid) in enumerate(FOCI)]
    one_side = lesions.foci([_one_lung(example) for example in stack], FOCI[-1][0], rng, PLAIN)
    for examples, covid in ((hazy, 0.0), (_other_disease(stack, rng), 0.0), (one_side, IN_DOUBT), *diseased):
        slices = tuple(Slice("", None, partial(from_lung_window, example.grey)) for example in examples)
        yield LabelledScan(scorer.scan(Volume(slices, oriented=True)), covid, whole.patient, PAINTED)


def _one_lung(example: Example) -> Example:
    masks = example.masks.copy()
    masks[:, : masks.shape[1] // 2] = 0
    return replace(example, masks=masks)


def _other_disease(stack: Sequence[Example], rng: Rng) -> list[Example]:
    """The same in each slab of the middle third."""
    seed, third = int(rng.integers(2**32)), len(stack) // 3
    return [
        look_alikes.other_disease(example, np.random.default_rng(seed))
        if third <= i < 2 * third and example.lung_share > 0.02
        else example
        for i, example in enumerate(stack)
    ]
