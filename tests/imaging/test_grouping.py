"""However an anonymiser has treated the UIDs, no two patients are pooled and no one stack is split."""

from dataclasses import dataclass

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from groundglass.imaging.files import Spool
from groundglass.imaging.upload import sort_upload
from groundglass.settings import Settings
from tests.phantom import dataset, encoded
from tests.support import in_spool

SETTINGS = Settings(threads=1)
PIXELS = np.zeros((16, 16), np.int16)
UIDS = ["kept", "removed", "a series each", "a study each"]


@dataclass
class Scan:
    count: int
    top: float
    step: float
    pitch: float
    numbered: bool
    rounding: bool

    def files(self, patient, uids, named, pattern):
        def image(i):
            own = f"1.{patient + 1}"
            study, series = {
                "kept": (own, f"{own}.1"),
                "removed": (None, None),
                "a series each": (own, f"{own}.1.{i + 1}"),
                "a study each": (f"{own}.{i + 1}", f"{own}.1.{i + 1}"),
            }[uids]
            return dataset(
                PIXELS,
                round(self.top - i * self.step, 3),
                SOPInstanceUID=f"{own}.2.{i + 1}",
                StudyInstanceUID=study,
                SeriesInstanceUID=series,
                FrameOfReferenceUID=None,
                PatientID=f"P{patient}" if named else "",
                PatientName="",
                InstanceNumber=i + 1 if self.numbered else None,
                PixelSpacing=[self.pitch] * 2,
                ImageOrientationPatient=[1, 1e-5 * (i % 2) * self.rounding, 0, 0, 1, 0],
            )

        return {pattern.format(patient=patient, i=i): encoded(image(i)) for i in range(self.count)}


SCANS = st.builds(
    Scan,
    st.integers(3, 8),
    st.sampled_from([0, -2.5, -31.7, 412]),
    st.sampled_from([1.25, 5, -5]),
    st.sampled_from([0.7, 0.7, 0.83]),
    st.booleans(),
    st.booleans(),
)


def stacks_of(files, random):
    with Spool() as spool:
        shuffled = dict(random.sample(sorted(files.items()), len(files)))
        studies = sort_upload(in_spool(shuffled, spool), SETTINGS, spool)
    return studies, [[{item.file for item in series.volume.slices} for series in study.series] for study in studies]


@given(SCANS, st.sampled_from(UIDS), st.booleans(), st.randoms())
def test_one_stack_is_never_split(scan, uids, named, random):
    files = scan.files(0, uids, named, "{i}.dcm")
    assert stacks_of(files, random)[1] == [[set(files)]]


@settings(max_examples=100)
@given(st.lists(SCANS, min_size=2, max_size=3), st.sampled_from(UIDS), st.booleans(), st.booleans(), st.randoms())
def test_two_patients_are_never_pooled(scans, uids, named, in_folders, random):
    pattern = "{patient}/{i}.dcm" if in_folders else "{patient}-{i}.dcm"
    own = [scan.files(patient, uids, named, pattern) for patient, scan in enumerate(scans)]
    studies, stacks = stacks_of({name: content for files in own for name, content in files.items()}, random)
    for study, series in zip(studies, stacks, strict=True):
        names = {name for stack in series for name in stack} | {item.file for item in study.skipped}
        assert len({name[0] for name in names}) == 1
        assert series or study.skipped[0].reason == "ambiguous"
    if named or in_folders or uids in ("kept", "a series each"):
        assert stacks == [[set(files)] for files in own]
