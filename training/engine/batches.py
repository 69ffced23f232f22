"""What the fit loop is fed: rows of a feed, or images that a sampler draws afresh."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from keras import tree

from groundglass.arrays import Array
from training.data.feeds import Feed, key_of

CHUNK_BYTES = 2**23
Targets = Array | dict[str, Array]
Draw = Callable[[np.random.Generator], list[tuple[Array, dict[str, Array]]]]
"""Makes one training image, or several views of one, each with its targets by output name."""


@dataclass(frozen=True)
class TrainingData:
    key: str
    """Names all that the rows depend on."""
    rows: int
    """In an epoch."""
    chunks: Callable[[int], Iterator[tuple[Array, Targets]]]
    """From an epoch's number, its inputs and targets, some rows at a time."""
    example: Callable[[], tuple[Array, Targets]]
    """A chunk that shows the shapes and types of all."""


def from_feed(feed: Feed, labels: Array, indices: Array, seed: int | None = None) -> TrainingData:
    """With a seed, each epoch is shuffled and takes the next view of each image, the plain one among them."""
    length = max(16, CHUNK_BYTES // (4 * int(np.prod(feed.shape))))

    def chunks(epoch: int) -> Iterator[tuple[Array, Targets]]:
        order = indices if seed is None else np.random.default_rng([seed, epoch]).permutation(indices)
        views = 0 * order if seed is None else (1 + order + epoch) % (1 + feed.views)
        for part in (slice(start, start + length) for start in range(0, len(order), length)):
            yield feed.rows(order[part], views[part]).astype(np.float32, copy=False), labels[order[part]]

    empty = np.zeros((0, *feed.shape), np.float32), labels[:0]
    return TrainingData(key_of(feed.key, feed.views, labels, indices, seed), len(indices), chunks, lambda: empty)


def from_sampler(key: str, draw: Draw, rows: int, seed: int) -> TrainingData:
    """Each epoch draws `rows` new images."""

    def chunk(rng: np.random.Generator, least: int) -> tuple[Array, Targets]:
        drawn: list[tuple[Array, dict[str, Array]]] = []
        while len(drawn) < least:
            drawn += draw(rng)
        images, targets = tree.map_structure(lambda *parts: np.stack(parts).astype(np.float32), *drawn)
        return images[..., None], targets

    def chunks(epoch: int) -> Iterator[tuple[Array, Targets]]:
        rng = np.random.default_rng([seed, epoch])
        return (chunk(rng, min(16, left)) for left in range(rows, 0, -16))

    return TrainingData(key_of(key, rows, seed), rows, chunks, lambda: chunk(np.random.default_rng(seed), 1))
