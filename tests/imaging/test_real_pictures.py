"""Pictures of real scans that were turned, or saved in another window."""

import csv

import numpy as np
import pydicom
import pytest

from groundglass.imaging.window import lung_window
from tests.phantom import picture
from tests.support import missed


@pytest.fixture(scope="module")
def slices(dicom):
    items = map(pydicom.dcmread, sorted((dicom / "chest/covid-whole").glob("1-1[0-4]0.dcm")))
    return [pydicom.pixels.apply_modality_lut(item.pixel_array, item) for item in items]


def pictures(greys):
    return {f"{i}.png": picture(np.ascontiguousarray(grey), compress_level=1) for i, grey in enumerate(greys)}


@pytest.fixture(scope="module")
def upright(slices, read):
    return read(pictures(map(lung_window, slices)), one_study=True)[0]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_picture_is_set_upright(turns, slices, upright, everywhere):
    [reading] = everywhere(pictures(np.rot90(lung_window(item), turns) for item in slices), one_study=True)
    assert reading["probabilities"] == upright["probabilities"]
    assert "turned" in reading["notes"][0]


@missed("These five slices are non-covid, and mirrored they are indeterminate.")
def test_a_mirrored_picture_keeps_its_verdict(slices, upright, everywhere):
    [reading] = everywhere(pictures(lung_window(item)[:, ::-1] for item in slices), one_study=True)
    assert reading["verdict"] == upright["verdict"]


def test_a_wide_window_is_refused(slices, everywhere):
    results = everywhere(pictures(np.interp(item, (-1200, 800), (0, 255)).round().astype(np.uint8) for item in slices))
    assert [result.get("reason") for result in results] == ["wrong-window"] * len(slices)


def test_pictures_that_were_never_windowed_are_refused(data, read):
    rows = list(csv.DictReader((data / "slices/mosmed/index.csv").read_text().splitlines()))[::4]
    results = read({row["file"]: (data / "slices/mosmed" / row["file"]).read_bytes() for row in rows})
    assert [result["status"] for result in results] == ["refused"] * len(rows)
