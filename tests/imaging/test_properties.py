import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from groundglass.errors import Reason
from groundglass.imaging.crop import Box, frame_of, lung_box
from groundglass.imaging.window import lung_window
from tests.encodings import SYNTAXES, enhanced, in_syntax, rescaled
from tests.phantom import chest, dataset, named, picture, volume, zipped
from tests.support import numbers

STUDY = volume(5, "left")
SAMPLES = [
    *(in_syntax(dataset(chest()), syntax) for syntax in SYNTAXES),
    in_syntax(enhanced(STUDY[1:3]), uid.JPEGLSLossless, has_bot=False),
    *(picture(lung_window(chest(0.3)), kind) for kind in ("PNG", "JPEG", "TIFF", "BMP", "WEBP")),
    zipped(named(STUDY[1:3])),
]
NAMES = st.lists(
    st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=9), min_size=5, max_size=5, unique=True
)
SAVING = st.tuples(st.sampled_from(SYNTAXES), st.sampled_from([1, 0.5, 0.25, -1]), st.integers(-2000, 2000))


@pytest.fixture(scope="module")
def clean(read):
    return numbers(read(named(STUDY))[0])


@settings(max_examples=25)
@given(st.permutations(STUDY), NAMES, st.lists(SAVING, min_size=5, max_size=5))
def test_order_names_syntax_and_rescale_do_not_matter(read, clean, items, names, savings):
    saved = (
        in_syntax(rescaled(item, *rescale), syntax) for item, (syntax, *rescale) in zip(items, savings, strict=True)
    )
    [reading] = read(dict(zip(names, saved, strict=True)))
    assert numbers(reading) == clean


@settings(max_examples=500)
@given(
    st.integers(0, len(SAMPLES) - 1),
    st.lists(st.tuples(st.integers(-200, 1000) | st.integers(0, 10**6), st.integers(0, 255)), max_size=6),
    st.none() | st.integers(0, 1200) | st.integers(0, 10**5),
)
def test_damaged_bytes_give_a_reading_or_a_refusal(read, sample, changes, cut):
    content = bytearray(SAMPLES[sample])
    for place, value in changes:
        content[place % len(content)] = value
    results = read({"file": bytes(content[:cut])})
    assert results
    for result in results:
        if result["status"] == "read":
            assert sum(result["probabilities"].values()) == pytest.approx(1, abs=1e-3)
        else:
            assert result["reason"] in list(Reason)


@given(st.lists(st.floats(-70_000, 70_000), min_size=1))
def test_the_window_is_the_textbook_one(values):
    expected = np.clip((np.array([values]) + 1350) / 1500 * 255, 0, 255)
    assert np.abs(lung_window(np.array([values])) - expected).max() <= 0.501


@given(st.integers(0, 2**32), st.integers(1, 900), st.integers(1, 900), st.floats(0, 1))
def test_a_crop_lies_inside_its_frame(seed, width, height, density):
    lung = np.random.default_rng(seed).random((64, 64)) < density**8
    box = lung_box(lung, Box(5, 7, 5 + width, 7 + height))
    assert 5 <= box.left < box.right <= 5 + width
    assert 7 <= box.top < box.bottom <= 7 + height


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), st.integers(0, 255))
def test_a_flat_border_is_cut_away(widths, shade):
    grey = lung_window(chest())
    bordered = np.pad(grey, np.reshape(widths, (2, 2)), constant_values=shade)
    assert np.array_equal(frame_of(bordered).cut(bordered), grey)
