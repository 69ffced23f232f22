"""Paint what is not COVID-19 into real lungs: other disease, and the haze of a shallow breath."""

import cv2
import numpy as np

from groundglass.arrays import Array
from groundglass.reading.masks import LUNG, OPACITY
from training.augment.acquisition import blur, field
from training.augment.painting import depth_of, distance_from, filled, ground_glass, log_uniform, place_in
from training.data.examples import UNKNOWN, Example, Rng, grown


def other_disease(example: Example, rng: Rng) -> Example:
    painters = (*[tumour] * 3, lobar_pneumonia, bronchopneumonia, oedema, effusion, small_nodules, scars, dome)
    return painters[rng.integers(len(painters))](example, rng)


def tumour(example: Example, rng: Rng) -> Example:
    """Solid nodules or a mass, lobulated and at times spiculated."""
    shape, mass = example.grey.shape, np.zeros(example.grey.shape, np.float32)
    for _ in range(1 if rng.random() < 0.75 else rng.integers(2, 6)):
        (row, column), radius = place_in(example.lung > 0, rng), example.box.width * log_uniform(rng, 0.012, 0.1)
        mass[distance_from(example, row, column) < radius * (1 + 0.18 * field(rng, shape, 24))] = 1
        for angle in rng.uniform(0, 2 * np.pi, 12 * (rng.random() < 0.4)):
            x, y = (column, row) + radius * rng.uniform(1.3, 2) * np.array([np.cos(angle), np.sin(angle)])
            cv2.line(mass, (column, row), (round(x), round(y)), (0.7,))
    # A slab through its edge shows it blurred and fainter.
    edge = rng.random() < 0.25
    return _opaque(example, blur(mass, 1.6 if edge else 0.8) * rng.uniform(0.6 if edge else 0.9, 1))


def lobar_pneumonia(example: Example, rng: Rng) -> Example:
    """One dense consolidation that stops at a fissure, with air in its bronchi."""
    shape, width = example.grey.shape, example.box.width
    row, column = place_in(example.lung > 0, rng)
    rows, columns = np.indices(shape, np.float32)
    angle, radius = rng.uniform(0, 2 * np.pi), width * rng.uniform(0.12, 0.3)
    fissure = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle) + 0.03 * width * field(rng, shape, 4)
    body = 1 + 0.2 * field(rng, shape, 10) + 0.07 * field(rng, shape, 45) - distance_from(example, row, column) / radius
    density = np.clip(body / rng.uniform(0.08, 0.3), 0, 1) * (fissure > -0.15 * radius)
    density = (density * _lung_at(example, row, column)).astype(np.float32)
    bronchi = (np.abs(field(rng, shape, 18)) < 0.07) & (field(rng, shape, 14) > rng.uniform(0.3, 1.5))
    return _opaque(example, blur(density * (1 - 0.7 * bronchi), 0.7) * rng.uniform(0.9, 1))


def bronchopneumonia(example: Example, rng: Rng) -> Example:
    """Patchy lobules of mixed density, which fan out from the hilum through one part of one lung."""
    shape, box = example.grey.shape, example.box
    row, column = place_in(np.square(depth_of(example)), rng)
    rows, columns = np.indices(shape, np.float32)
    hilum = (box.top + box.bottom) / 2 + 1j * ((box.left + box.right) / 2 * 0.7 + 0.3 * column)
    turn = np.abs(np.angle((rows + 1j * columns - hilum) / (row + 1j * column - hilum + 0.1)))
    fan = np.clip(4 * (1 - turn / rng.uniform(0.4, 1)), 0, 1) * _lung_at(example, row, column)
    lobules = np.clip(1.5 * field(rng, shape, int(rng.integers(16, 32))) + rng.uniform(0.3, 1.5), 0, 1)
    nodules = rng.uniform(0.2, 0.6) * np.clip(field(rng, shape, 60) - 0.4, 0, 1)
    density = fan * (ground_glass(lobules, 0.3, rng) + nodules * lobules)
    return _opaque(example, density, fan * lobules > 0.4)


def oedema(example: Example, rng: Rng) -> Example:
    """Ground glass around both hila that spares the rim of the lungs, mostly with an effusion."""
    shape, box = example.grey.shape, example.box
    centre = distance_from(example, box.top + 0.55 * box.height, (box.left + box.right) / 2) / box.width
    extent = np.clip(3 * (1 + 0.15 * field(rng, shape, 12) - centre / rng.uniform(0.28, 0.42)), 0, 1)
    wet = _opaque(example, ground_glass(extent, 0.2, rng), extent > 0.4)
    return effusion(wet, rng) if rng.random() < 0.7 else wet


def effusion(example: Example, rng: Rng) -> Example:
    """Fluid behind one lung or both, which lifts it off the chest wall."""
    lung, box = (example.lung > 0).astype(np.float32), example.box
    depth = max(2, round(box.height * rng.uniform(0.04, 0.25)))
    lifted = blur(np.pad(lung[depth:], ((0, depth), (0, 0))), 0.03 * box.width) > 0.35
    rows, columns = np.indices(lung.shape)
    side = (columns - (box.left + box.right) / 2) * rng.choice([-1, 0, 1]) >= 0
    fluid = ~lifted & side & (rows > box.top + 0.55 * box.height) & grown(lung, 5)
    wet = filled(example, blur(fluid.astype(np.float32), rng.uniform(0.7, 1.5)))
    return wet.marked(fluid & (lung > 0), slice(LUNG, OPACITY + 1), UNKNOWN)


def small_nodules(example: Example, rng: Rng) -> Example:
    """Clusters of tiny dense nodules, as when infection spreads along the airways."""
    shape = example.grey.shape
    spread = example.box.width * rng.uniform(0.08, 0.3)
    near = np.exp(-np.square(distance_from(example, *place_in(example.lung > 0, rng)) / spread))
    seeds = (rng.random(shape) < rng.uniform(0.01, 0.04) * near) & (depth_of(example) > 0.008)
    size = rng.uniform(0.8, 1.4)
    density = np.minimum(blur(seeds.astype(np.float32), size) * 6.3 * size**2 * rng.uniform(0.5, 0.9), 0.9)
    return filled(example, density).marked((density > 0.2) & (example.lung > 0), OPACITY, UNKNOWN)


def scars(example: Example, rng: Rng) -> Example:
    """Thin bands of scar or collapse that reach the pleura."""
    lines = np.zeros(example.grey.shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        row, column = place_in((example.lung > 0) & (depth_of(example) < 0.02), rng)
        steps = example.box.width * (rng.normal(0, 0.025, 2) + rng.normal(0, 0.008, (4, 2)))
        points = np.vstack([(0, 0), steps]).cumsum(axis=0) + np.array([column, row])
        cv2.polylines(lines, [points.astype(np.int32)], False, (rng.uniform(0.5, 1),), int(rng.integers(1, 3)))
    return filled(example, blur(lines, rng.uniform(0.6, 1.2))).marked(lines > 0, OPACITY, UNKNOWN)


def dome(example: Example, rng: Rng) -> Example:
    """The top of the diaphragm, averaged into a thick slice: a smooth oval of haze, deep in the lung."""
    depth = depth_of(example)
    row, column = place_in(depth**4, rng)
    oval, width = np.zeros(depth.shape, np.float32), depth[row, column] * example.box.width * rng.uniform(0.7, 1.7)
    cv2.ellipse(oval, ((column, row), (width, width * rng.uniform(1.1, 1.7)), rng.normal(0, 20)), (1,), -1)
    return filled(example, blur(oval, 0.5 + width * rng.uniform(0.08, 0.2)) * rng.uniform(0.12, 0.8))


def shallow_breath(example: Example, rng: Rng) -> Example:
    """The even haze of expiration, the gradient of gravity, and lobules that stay dark with trapped air."""
    box, shape = example.box, example.grey.shape
    height = np.clip((np.arange(shape[0], dtype=np.float32) - box.top) / (0.93 * box.height), 0, 1)[:, None]
    haze = rng.uniform(0, 0.14) + rng.uniform(0, 0.17) * height ** rng.uniform(1.5, 7)
    if rng.random() < 0.25:
        haze = haze * blur((field(rng, shape, 16) < rng.uniform(0.8, 1.6)).astype(np.float32), 1)
    if rng.random() < 0.3:
        # Dependent collapse: a thin, even rim along the back.
        haze = haze + rng.uniform(0.1, 0.35) * height**10 * np.exp(-depth_of(example) / rng.uniform(0.008, 0.025))
    return filled(example, haze)


def _lung_at(example: Example, row: int, column: int) -> Array:
    _, lungs = cv2.connectedComponents((example.lung > 0).astype(np.uint8))
    return grown(lungs == lungs[row, column], 7)


def _opaque(example: Example, density: Array, extent: Array | None = None) -> Example:
    extent = density > 0.35 if extent is None else extent
    return filled(example, density).marked(extent & (example.lung > 0), OPACITY, 1)
