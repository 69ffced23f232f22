"""A scan that was not wholly read is never called negative, and every interface says how much is missing."""

import csv

import pytest
from click.testing import CliRunner
from natsort import natsorted

from groundglass import cli
from tests.phantom import dataset, encoded, named, volume
from tests.support import contents, write

STUDY = volume(12)
FILES = named(STUDY)
NEVER_POSITIVE = 1
SPOILED = {
    "truncated pixels": lambda i: FILES[f"{i}.dcm"][:9000],
    "truncated header": lambda i: FILES[f"{i}.dcm"][:400],
    "empty": lambda i: b"",
    "overwritten": lambda i: b"?" * 9000,
    "unsupported": lambda i: FILES[f"{i}.dcm"].replace(b"1.2.840.10008.1.2.1\0", b"1.2.840.10008.1.2.99"),
    "on no known scale": lambda i: encoded(
        dataset(STUDY[i].pixel_array + 3000, STUDY[i].ImagePositionPatient[2], RescaleIntercept=None)
    ),
}


@pytest.mark.parametrize("how", SPOILED)
@pytest.mark.parametrize("places", [range(5, 6), range(6, 12)], ids=["one", "the lower half"])
def test_spoiled_images_withhold_a_negative(how, places, read):
    [reading] = read(FILES | {f"{i}.dcm": SPOILED[how](i) for i in places}, threshold=NEVER_POSITIVE)
    assert (reading["verdict"], reading["unread_images"]) == ("indeterminate", len(places))
    assert "non-covid" not in [point["verdict"] for point in reading["operating_points"]]


def test_a_gap_in_the_lungs_withholds_a_negative(read):
    [reading] = read(named(STUDY[:5] + STUDY[7:]), threshold=NEVER_POSITIVE)
    assert (reading["verdict"], reading["unread_images"]) == ("indeterminate", 2)


def test_damage_beyond_the_lungs_is_counted_and_withholds_nothing(read):
    [reading] = read(FILES | {"0.dcm": FILES["0.dcm"][:9000]}, threshold=NEVER_POSITIVE)
    assert (reading["verdict"], reading["unread_images"]) == ("non-covid", 1)


def test_a_real_study_whose_lungs_are_mostly_truncated(dicom, everywhere, tmp_path):
    files = natsorted(contents(dicom / "chest/covid-whole").items())[::4]
    spoiled = {name: content[: 20_000 if 6 <= place < 25 else None] for place, (name, content) in enumerate(files)}
    [reading] = everywhere(spoiled)
    assert (reading["verdict"], reading["unread_images"]) == ("indeterminate", 19)

    scan, why = str(write(spoiled, tmp_path / "scan")), "19 images were missing or unreadable"
    assert why in CliRunner().invoke(cli.main, ["read", scan]).stdout
    CliRunner().invoke(cli.main, ["read", scan, "--out", str(tmp_path / "out.csv")])
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["verdict"], row["unread_images"]) == ("indeterminate", "19")
    assert why in row["doubt"]
