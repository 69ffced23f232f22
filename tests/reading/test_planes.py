import numpy as np
import pytest
from pydicom import uid

from groundglass.imaging.dicom import codecs
from groundglass.imaging.files import Spool
from groundglass.imaging.window import BLACK, lung_window
from groundglass.reading import planes
from groundglass.reading.planes import Planes, Scale, decode, encode
from groundglass.reading.reader import Choices
from tests.encodings import in_syntax
from tests.phantom import chest, named, picture, volume
from tests.support import in_spool


@pytest.fixture
def sent(reader):
    """The scale, and the decoded planes in the reading's order."""

    def run(files):
        with Spool() as spool:
            own = Planes(next(reader.examine("scan", in_spool(files, spool), Choices(), spool)), spool)
            return own.scale, np.stack([decode(plane, own.scale) for _, plane in sorted(own)])

    return run


def test_values_are_exact_until_the_budget_makes_them_coarser(sent, monkeypatch):
    items = volume(4, "right")
    truth = np.maximum([item.pixel_array for item in items], BLACK)
    scale, values = sent(named(items))
    assert (scale.step, scale.pixel_mm, np.abs(values - truth).max()) == (1, pytest.approx(1.35), 0)
    monkeypatch.setattr(planes, "BUDGET_BYTES", 150_000)
    scale, values = sent(named(items))
    assert 1 <= np.abs(values - truth).max() <= scale.step / 2


def test_jpeg_2000_is_decoded_once_for_the_reading_and_the_viewer_while_there_is_room(sent, monkeypatch):
    items, decoded, original = volume(6, "right"), [], codecs.decode
    truth = sent(named(items))[1]
    files = {f"{i}.dcm": in_syntax(item, uid.JPEG2000Lossless) for i, item in enumerate(items)}
    monkeypatch.setattr(codecs, "decode", lambda *frame: decoded.append(frame[1]) or original(*frame))
    assert np.array_equal(sent(files)[1], truth)
    assert len(decoded) == 6
    monkeypatch.setattr("groundglass.imaging.unpacking.MOST_DECODED_BYTES", 1)
    assert np.array_equal(sent(files)[1], truth)
    assert len(decoded) >= 6 + 12


def test_a_picture_keeps_its_greys_and_claims_no_hounsfield_units(sent):
    scale, [values] = sent({"a.png": picture(grey := lung_window(chest()))})
    assert (scale.hounsfield, np.array_equal(lung_window(values), grey)) == (False, True)


def test_the_extremes_survive_and_a_long_series_is_sent_smaller():
    scale, board = Scale(1, BLACK, True, None), np.where(np.indices((600, 300)).sum(0) % 2, 1e6, -3000)
    assert np.array_equal(decode(encode(board, scale, 1), scale), np.clip(board, BLACK, planes.DENSEST))
    assert planes.SIZES.unpack_from(encode(board, scale, 4000)) == (100, 200, 300, 600)
