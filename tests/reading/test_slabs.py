import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundglass.imaging.volume import Slice
from groundglass.imaging.window import lung_window
from groundglass.reading import cleaning, slabs

APEX = -100


def stack(step, start=0):
    return [Slice(str(i), -i * step, None) for i in range(start, round(300 / step))]


def laid(slices, mm=5):
    return [[item.file for item in slab] for slab in slabs.lay_out(slices, mm, lambda item: item.position <= APEX)]


@given(st.floats(0.3, 12))
def test_every_slice_is_in_one_slab_of_about_the_thickness(step):
    found = laid(stack(step))
    assert [name for slab in found for name in slab] == [item.file for item in stack(step)]
    assert all(abs(len(slab) * step - 5) <= 0.56 * step or (len(slab) == 1 and step > 3) for slab in found[1:-1])


@given(st.sampled_from([0.625, 1, 1.25, 2.5]), st.integers(1, 30))
def test_where_the_series_begins_does_not_move_the_slabs(step, start):
    whole = laid(stack(step))
    assert all(slab in whole for slab in laid(stack(step, start))[1:])


def test_pictures_and_models_with_no_thickness_keep_single_slices():
    assert laid([Slice("a", None, None), Slice("b", None, None)]) == [["a"], ["b"]]
    assert {len(slab) for slab in laid(stack(1), mm=None)} == {1}


def test_a_slab_is_the_mean_in_hounsfield_units():
    slices = [Slice("", 0, lambda value=value: np.full((2, 2), value, np.float32)) for value in (-900, 700)]
    assert np.array_equal(slabs.load(slices).grey, lung_window(np.full((2, 2), -100, np.float32)))


@pytest.mark.parametrize(
    ("part", "kept"),
    [
        pytest.param(np.s_[32:38, 55:70, 55:70], False, id="stomach"),
        pytest.param(np.s_[0:12, 40:44, 46:50], False, id="trachea"),
        pytest.param(np.s_[12:18, 75:85, 20:32], True, id="island in a dense lobe"),
    ],
)
def test_only_what_belongs_to_the_lungs_is_kept(part, kept):
    found = np.zeros((40, 96, 96), np.uint8)
    found[8:30, 30:70, 10:42] = found[8:30, 30:70, 54:70] = 1
    lungs = found > 0
    found[part] = 1
    cleaned = cleaning.true_lung(found)
    assert cleaned[lungs].all()
    assert np.all(cleaned[part] == kept)
