"""A reading as one picture, a Secondary Capture, for viewers that show neither report nor segmentation."""

import textwrap

import cv2
import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from groundglass.arrays import Array
from groundglass.imaging.crop import resize
from groundglass.pacs.segmentation import SEGMENTS
from groundglass.pacs.sources import Sources, plain
from groundglass.reading.masks import AERATED, GROUND_GLASS
from groundglass.reading.report import overview, severity
from groundglass.reading.results import Reading
from groundglass.reading.verdicts import percent

SERIES_NUMBER = 9003
TILE, MARGIN = 512, 16
WHITE, GREY = (255, 255, 255), (190, 190, 190)


def key_pictures(sources: Sources) -> Array:
    """The key slices, outlined, two to a row."""
    tiles = [_key_slice(sources, key.index) for key in sources.reading.key_slices]
    tiles += [np.zeros_like(tiles[0])] * (len(tiles) % 2)
    return np.vstack([np.hstack(tiles[i : i + 2]) for i in range(0, len(tiles), 2)])


BLUE, YELLOW = SEGMENTS[AERATED].colour, SEGMENTS[GROUND_GLASS].colour


def summary(sources: Sources, pictures: Array) -> hd.sc.SCImage:
    picture = np.vstack([_words(sources), pictures])
    arguments = sources.new_series(SERIES_NUMBER, "summary")
    image = hd.sc.SCImage.from_ref_dataset(
        sources.first, picture, "RGB", 8, "PATIENT", patient_orientation=("L", "P"), **arguments
    )
    image.copy_patient_and_study_information(sources.first)
    image.ImageComments, image.BodyPartExamined = sources.mark, "CHEST"
    # The attribute asks whether the patient can be identified from the pixels.
    image.BurnedInAnnotation = "YES" if sources.first.get("BurnedInAnnotation") == "YES" else "NO"
    if not sources.reading.series.oriented:
        image.PatientOrientation = []
    return image


def _words(sources: Sources) -> Array:
    reading = sources.reading
    shares = ", ".join(f"{name} {percent(share)}" for name, share in reading.probabilities.items())
    made_by = f"{', version '.join(sources.algorithm)}; operating point {reading.operating_point.name}."
    paragraphs = (
        (sources.mark.upper(), 20, YELLOW),
        (reading.summary, 32, WHITE),
        (reading.operating_point.doubt, 20, WHITE),
        (f"Probability: {shares}, at an assumed prevalence of {percent(reading.prevalence)}.", 20, WHITE),
        (f"{overview(reading)} {severity(reading)}", 20, WHITE),
        (f"Lung that is opaque: {_involvement(reading)}.", 20, WHITE),
        (sources.gaps, 20, WHITE),
        (f"Lung is outlined in blue, opacity in yellow. {made_by} {reading.small_print}", 16, GREY),
    )
    page, top = Image.new("RGB", (2 * TILE, 2 * TILE)), MARGIN
    for text, size, colour in paragraphs:
        for line in textwrap.wrap(plain(text or ""), round(3.6 * TILE / size)):
            ImageDraw.Draw(page).text((MARGIN, top), line, colour, ImageFont.load_default(size))
            top += round(1.4 * size)
    return np.asarray(page)[: top + MARGIN]


def _involvement(reading: Reading) -> str:
    return ", ".join(
        f"{side} {part.percent}%{'' if part.opacity_ml is None else f' ({part.opacity_ml} ml)'}"
        for side, part in reading.involvement.items()
    )


def _key_slice(sources: Sources, index: int) -> Array:
    reading, grey = sources.reading, sources.slices[index][0].slice.grey()
    read, scale = reading.slices[index], TILE / max(grey.shape)
    assert read.outlines and read.probabilities
    height, width = (max(1, round(side * scale)) for side in grey.shape)
    tile = np.zeros((TILE, TILE, 3), np.uint8)
    tile[:height, :width] = resize(grey, width, height)[..., None]
    for polygons, colour in ((read.outlines.lung, BLUE), (read.outlines.opacity, YELLOW)):
        points = [np.rint(np.reshape(polygon, (-1, 2)) * scale).astype(np.int32) for polygon in polygons]
        cv2.polylines(tile, points, True, colour, 1, cv2.LINE_AA)
    labels = {(8, 8): f"Slice {index + 1} of {len(reading.slices)}: {percent(read.probabilities[reading.positive])}"}
    if read.position_mm is not None:
        labels[8, 32] = f"z {read.position_mm:.1f} mm"
    if reading.series.oriented:
        labels |= {(8, height // 2): "R", (width - 20, height // 2): "L"}
    page = Image.fromarray(tile)
    for place, label in labels.items():
        ImageDraw.Draw(page).text(place, label, WHITE, ImageFont.load_default(18), stroke_width=2, stroke_fill="black")
    return np.asarray(page)
