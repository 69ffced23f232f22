"""What the fit loop is fed: rows of a feed, or images that a sampler draws afresh."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from keras import tree

from groundglass.arrays import Array
from groundglass.pools import in_order
from training.data.feeds import Feed, key_of

Targets = Array | dict[str, Array]
Batch = tuple[Array, Targets]
Draw = Callable[[np.random.Generator], list[tuple[Array, dict[str, Array]]]]
"""Makes one training image, or several views of one, each with its targets by output name."""


@dataclass(frozen=True)
class TrainingData:
    key: str
    """Names all that the rows depend on."""
    batches: Callable[[int, int], Iterator[Batch]]
    """From an epoch's number and the size of a batch."""


def from_feed(feed: Feed, labels: Array, indices: Array, seed: int | None = None) -> TrainingData:
    """With a seed, each epoch is shuffled and takes the next view of each image, the plain one among them."""

    def batches(epoch: int, size: int) -> Iterator[Batch]:
        order = indices if seed is None else np.random.default_rng([seed, epoch]).permutation(indices)
        views = 0 * order if seed is None else (1 + order + epoch) % (1 + feed.views)

        def batch(start: int) -> Batch:
            part = slice(start, start + size)
            return feed.rows(order[part], views[part]).astype(np.float32, copy=False), labels[order[part]]

        return _one_ahead(batch, range(0, len(order), size))

    return TrainingData(key_of(feed.key, feed.views, labels, indices, seed), batches)


def from_sampler(key: str, draw: Draw, rows: int, seed: int) -> TrainingData:
    """Each epoch draws `rows` new images."""

    def batches(epoch: int, size: int) -> Iterator[Batch]:
        rng = np.random.default_rng([seed, epoch])

        def batch(left: int) -> Batch:
            drawn: list[tuple[Array, dict[str, Array]]] = []
            while len(drawn) < min(size, left):
                drawn += draw(rng)
            images, targets = tree.map_structure(lambda *parts: np.stack(parts).astype(np.float32), *drawn)
            return images[..., None], targets

        return _one_ahead(batch, range(rows, 0, -size))

    return TrainingData(key_of(key, rows, seed), batches)


def _one_ahead(batch: Callable[[int], Batch], places: range) -> Iterator[Batch]:
    """Each is made while the network takes the one before."""
    with ThreadPoolExecutor(1, "batches") as thread:
        yield from (made.result() for _, made in in_order(thread, batch, places, 1))
