"""Rows of numbers for a network to train on, by image and view. View 0 is plain; the others are augmented.

Nothing here holds more than a batch in memory.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from groundglass.arrays import Array, Grey

ROTATION_DEGREES = 15
ZOOM = 0.2
CHUNK = 32


def key_of(*parts: object) -> str:
    """Names a result by all that it depends on, so that a stale one is never taken up."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:20]


@dataclass(frozen=True)
class Feed:
    key: str
    shape: tuple[int, ...]
    views: int
    """How many augmented views of an image there are."""
    rows: Callable[[Array, Array], Array]
    """From image indices and a view for each."""

    def chunks(self, indices: Array, view: int = 0) -> Iterator[Array]:
        for start in range(0, len(indices), CHUNK):
            part = indices[start : start + CHUNK]
            yield self.rows(part, np.full(len(part), view))

    def plain(self, indices: Array) -> Array:
        """All at once, for what is small or must be in memory anyway."""
        return np.concatenate(list(self.chunks(indices)))

    def through(self, key: str, shape: Sequence[int], function: Callable[[Array], Array]) -> "Feed":
        return Feed(key_of(self.key, key), tuple(shape), self.views, lambda *at: function(self.rows(*at)))

    def cached(self, folder: Path, images: int, dtype: type = np.float32) -> "Feed":
        """Each row is computed once, and kept on disk for later epochs and later runs."""
        return Feed(self.key, self.shape, self.views, _Cache(self, folder, images, dtype).rows)

    def warm(self, title: str, plain: Array, augmented: Array) -> None:
        """Ask for every row once, behind a progress bar."""
        wanted = [(plain, 0), *((augmented, view + 1) for view in range(self.views))]
        with tqdm(
            desc=title, total=sum(len(rows) for rows, _ in wanted), unit="image", leave=False, mininterval=1
        ) as bar:
            for indices, view in wanted:
                for chunk in self.chunks(indices, view):
                    bar.update(len(chunk))


def joined(feeds: Sequence[Feed]) -> Feed:
    """Each feed's rows flattened, side by side."""

    def rows(indices: Array, views: Array) -> Array:
        return np.hstack([feed.rows(indices, views).reshape(len(indices), -1) for feed in feeds])

    width = sum(int(np.prod(feed.shape)) for feed in feeds)
    return Feed(key_of(*(feed.key for feed in feeds)), (width,), feeds[0].views, rows)


def augmented(plain: Feed, views: int, seed: int) -> Feed:
    """A view depends only on the seed, the image and the view's number."""

    def rows(indices: Array, wanted: Array) -> Array:
        images = plain.rows(indices, np.zeros_like(wanted))
        for image, index, view in zip(images, indices, wanted, strict=True):
            if view:
                image[..., 0] = _augment(image[..., 0], np.random.default_rng([seed, index, view]))
        return images

    return Feed(key_of(plain.key, seed), plain.shape, views, rows)


def _augment(image: Grey, rng: np.random.Generator) -> Array:
    side = len(image)
    angle, zoom = rng.uniform(-ROTATION_DEGREES, ROTATION_DEGREES), rng.uniform(1 - ZOOM, 1 + ZOOM)
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), angle, zoom)
    return cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)[:, :: rng.choice([1, -1])]


class _Cache:
    """Fixed-size records in one sparse file. A record's last byte is written last and says that it is whole."""

    def __init__(self, feed: Feed, folder: Path, images: int, dtype: type) -> None:
        self._feed, self._images, self._path = feed, images, folder / f"{feed.key}.rows"
        self._record = np.dtype([("row", dtype, feed.shape), ("whole", np.uint8)])
        folder.mkdir(parents=True, exist_ok=True)
        self._path.touch()

    def rows(self, indices: Array, views: Array) -> Array:
        records = np.zeros(len(indices), self._record)
        raw = records.view(np.uint8).reshape(len(indices), -1)
        offsets = (views.astype(np.int64) * self._images + indices) * self._record.itemsize
        with self._path.open("r+b", buffering=0) as file:
            for offset, record in zip(offsets, raw, strict=True):
                file.seek(offset)
                file.readinto(record.data)
            if len(missing := np.flatnonzero(records["whole"] == 0)):
                records["row"][missing], records["whole"][missing] = (
                    self._feed.rows(indices[missing], views[missing]),
                    1,
                )
                for place in missing:
                    file.seek(offsets[place])
                    file.write(raw[place])
        return np.ascontiguousarray(records["row"])
