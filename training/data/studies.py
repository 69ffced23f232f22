"""Tell a data set's studies from its slices, and make either from the other."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from groundglass.arrays import Grey
from groundglass.errors import Reason, Refusal
from groundglass.imaging.volume import Volume
from groundglass.models.runtime import choose_runtime
from groundglass.models.store import Store
from groundglass.reading import slabs
from groundglass.reading.lungs import LungFinder
from groundglass.settings import Settings, read_settings
from training.data.datasets import PICTURES
from training.data.labels import NON_INFORMATIVE
from training.data.samples import Sample, opened, series_of

SHORTEST_SCAN = 10
"""This many of a patient's files, named alike but for their last number, are a scan of their own."""


@dataclass(frozen=True)
class Case:
    """What is read together, as one upload: a slice, a study, or the slices of one."""

    samples: tuple[Sample, ...]
    sample: Sample
    """The one whose label, patient and split are the case's."""

    @classmethod
    def alone(cls, sample: Sample) -> "Case":
        return cls((sample,), sample)

    @property
    def name(self) -> str:
        first = self.samples[0].path
        return str(first) if len(self.samples) == 1 else f"{first} and {len(self.samples) - 1} more"


def identified(sample: Sample) -> Sample:
    """Marked as a study if it is one, and with a patient where its name or header gives one. No pixel is decoded.

    Raises a refusal for a missing or unreadable slice. An unreadable study stays, as the app would refuse it.
    """
    as_study = replace(sample, study=True, patient=sample.patient or sample.path.name)
    if sample.path.is_dir():
        return as_study
    try:
        with opened([sample]) as studies:
            count = sum(len(series.volume.slices) for study in studies for series in series_of(study))
    except Refusal:
        if sample.path.exists() and sample.path.suffix.lower() not in (*PICTURES, ".dcm", ".ima", ""):
            return as_study
        raise
    patient = sample.patient or (studies[0].patient.id if studies[0].patient else "")
    return replace(as_study, patient=patient or as_study.patient) if count > 1 else replace(sample, patient=patient)


def lung_slices(sample: Sample) -> tuple[list[tuple[Sample, str]], int]:
    """The slices from apex to base of the series that the app would read, each with its digest; and how many others."""
    slices, others = [], 0
    with opened([sample]) as studies:
        for number, study in enumerate(studies):
            for rank, series in enumerate(study.series):
                if digests := _from_apex_to_base(series.volume, sample.label == NON_INFORMATIVE):
                    slices += [(replace(sample, place=(number, rank, i)), digest) for i, digest in digests.items()]
                    others += len(series.volume.slices) - len(digests)
                    break
        if not slices:
            series_of(studies[0])
            raise Refusal(Reason.NO_LUNG)
    return slices, others


def as_studies(samples: Sequence[Sample], positive: str) -> list[Case]:
    """Each study, and each patient's slices, scan by scan. A case with any positive slice is positive."""
    sizes, groups = Counter((sample.patient, sample.scan) for sample in samples), defaultdict(list)
    for sample in samples:
        long = sample.path.suffix.lower() in PICTURES and sizes[sample.patient, sample.scan] >= SHORTEST_SCAN
        apart = sample.study or sample.patient_is_block or not sample.patient
        groups[sample.source, sample.patient, sample.path if apart else sample.scan if long else ""].append(sample)
    return [
        Case(tuple(group), max(group, key=lambda sample: (sample.label == positive, sample.label != NON_INFORMATIVE)))
        for group in groups.values()
    ]


def digest_of(grey: Grey) -> str:
    return hashlib.sha256(str(grey.shape).encode() + grey.tobytes()).hexdigest()


def _from_apex_to_base(volume: Volume, everything: bool) -> dict[int, str]:
    finder, digests, chest = _finder(read_settings()), {}, []
    for index, item in enumerate(volume.slices):
        if (grey := slabs.load([item]).grey) is not None:
            digests[index] = digest_of(grey)
            if everything or not finder.find([grey])[0].objection(grey, volume.oriented):
                chest.append(index)
    return {index: digest for index, digest in digests.items() if chest and chest[0] <= index <= chest[-1]}


@cache
def _finder(settings: Settings) -> LungFinder:
    return LungFinder(Store(settings.model_store).finder(), choose_runtime(settings))
