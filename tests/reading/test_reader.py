from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from groundglass.imaging.window import lung_window
from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from tests.encodings import with_pixels
from tests.phantom import chest, dataset, named, volume
from tests.stored_models import brightness_network, install
from tests.support import numbers


def test_slices_outside_the_lungs_are_not_scored_and_every_one_between_is(read):
    study = volume(12)
    study[5] = with_pixels(study[5], chest(0))
    [reading] = read(named(study))
    assert [item["scored"] for item in reading["slices"]] == [False] * 2 + [True] * 8 + [False] * 2
    assert reading["slices"][0] == {"index": 0, "file": "0.dcm", "scored": False, "position_mm": 0}


@pytest.mark.parametrize(("side", "other"), [("right", "left"), ("left", "right")])
def test_opacity_is_found_on_its_side(read, side, other):
    [reading] = read(named(volume(12, side)))
    assert reading["involvement"][side]["percent"] > 10
    assert reading["involvement"][other]["percent"] < 2
    xs = np.concatenate([polygon[::2] for polygon in reading["slices"][5]["outlines"]["opacity"]])
    assert (np.median(xs) < 128) == (side == "right")


def test_outlines_and_millilitres_match_the_phantom(read):
    study = volume(16)
    [reading] = read(named(study))
    body = cv2.ellipse(np.zeros((256, 256), np.uint8), (128, 130), (108, 77), 0, 0, 360, 1, -1) > 0
    lungs = [(item.pixel_array < -400) & body for item in study]
    assert reading["involvement"]["both"]["lung_ml"] == pytest.approx(
        np.sum(lungs) * 1.35**2 * 320 / 15 / 1000, rel=0.1
    )
    polygons = [np.reshape(polygon, (-1, 2)) for polygon in reading["slices"][8]["outlines"]["lung"]]
    drawn = cv2.fillPoly(np.zeros((256, 256), np.uint8), polygons, 1) > 0
    assert 2 * np.sum(drawn & lungs[8]) / (drawn.sum() + lungs[8].sum()) > 0.93


def test_many_threads_get_the_numbers_of_one(read):
    uploads = [named(volume(5 + i, ("right", "left", None)[i % 3])) for i in range(8)]
    alone = [numbers(read(files)[0]) for files in uploads]
    with ThreadPoolExecutor(8) as pool:
        assert [numbers(results[0]) for results in pool.map(read, uploads)] == alone


def test_any_classes_and_non_informative_slices(read, store):
    """The phantom brightens as its lungs narrow; this model calls bright slices non-informative."""
    limit = lung_window(chest(0.3)).mean()
    network = brightness_network([0, 0, 0, 5], [0, 1, 2, -5 * limit])
    install(store / "four", network, classes=("covid", "flu", "clear", "blank"), non_informative="blank")
    using = Reader(Settings(), only="four")
    [reading] = read(named(volume(12, "right")[:3] + volume(12)[3:]), using=using, model="four")
    assert {item.get("informative") for item in reading["slices"]} == {None, True, False}
    assert (reading["verdict"], list(reading["probabilities"])) == ("clear", ["covid", "flu", "clear", "blank"])
    assert reading["slices"][reading["key_slices"][0]["index"]]["informative"]
    assert read(named([dataset(chest(0.2))]), using=using, model="four")[0]["reason"] == "non-informative"


def test_a_few_slices_far_apart_are_not_the_whole_chest(read):
    assert [read(named(volume(count)))[0]["coverage"] for count in (3, 12)] == ["partial", "whole"]
