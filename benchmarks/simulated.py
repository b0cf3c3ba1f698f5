"""Simulated collections of any size: clustered vectors, and owner tags that are long-tailed, patchy and partly wrong.

An image has one theme and a few subjects, mostly of that theme. Its vector is the theme's centre, plus each subject's
direction as far as the subject is prominent, plus noise with the falling spectrum of real embeddings. Owners mostly
write the prominent subjects. A larger collection begins with the images of a smaller one.
"""

from dataclasses import dataclass

import numpy as np

from tagrel_index.scoring.windows import BITS, COUNT, EDGE, WINDOWS

WIDTH, TAGS, THEMES = 768, 2000, 50
SUBJECTS = 8  # true tags of an image
BLOCK = 4000
PLACED_EVERY = 3  # every third tag can also be seen in one window of its images


@dataclass
class Block:
    keys: list[str]
    vectors: np.ndarray
    subjects: np.ndarray  # (images, SUBJECTS): what is true of each
    written: np.ndarray  # rows of (image, tag number)


def tag_name(number):
    return f"tag{number:04}"


class World:
    def __init__(self, width=WIDTH, tags=TAGS):
        """`tags` is a multiple of THEMES."""
        self.width, self.tags = width, tags
        rng = np.random.default_rng(0)
        self._spectrum = (1 / np.sqrt(np.arange(width) + 30)).astype(np.float32)
        self._spectrum /= np.linalg.norm(self._spectrum)
        self._centres, self.directions = self._noise(rng, THEMES), self._noise(rng, tags)
        self.directions *= rng.choice([0, 0.25, 0.4], (tags, 1), p=[0.25, 0.25, 0.5])  # a quarter cannot be seen
        self.popularity = 1 / (np.arange(tags) + 20)
        self.popularity /= self.popularity.sum()
        self.patterns = rng.integers(256, size=(tags, BITS // 8), dtype=np.uint8)

    def _noise(self, rng, count):
        return rng.standard_normal((count, len(self._spectrum)), dtype=np.float32) * self._spectrum

    def block(self, number):
        rng = np.random.default_rng([1, number])
        drawn = rng.choice(self.tags, (BLOCK, SUBJECTS + 1), p=self.popularity)
        subjects, wrong, themes = drawn[:, 1:], drawn[:, 0], drawn[:, 1] % THEMES  # tag t is of theme t % THEMES
        subjects = np.where(rng.random(subjects.shape) < 0.6, subjects // THEMES * THEMES + themes[:, None], subjects)
        prominence = rng.uniform(0.4, 1.2, subjects.shape).astype(np.float32)
        vectors = 0.7 * self._centres[themes] + self._noise(rng, BLOCK)
        for column in range(SUBJECTS):
            vectors += prominence[:, column, None] * self.directions[subjects[:, column]]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

        chances = np.column_stack([0.8 * prominence, np.full(BLOCK, 0.7)]) * (rng.random((BLOCK, 1)) < 0.85)
        images, places = np.nonzero(rng.random(chances.shape) < chances)
        written = np.unique(np.column_stack([images, np.column_stack([subjects, wrong])[images, places]]), axis=0)
        return Block([f"{number * BLOCK + image:07}" for image in range(BLOCK)], vectors, subjects, written)

    def windows(self, number, subjects):
        """Random signs. A subject that has a place gives a quarter of one window's signs those of its pattern."""
        rng = np.random.default_rng([2, number])

        def random_bytes(*shape):
            return np.frombuffer(rng.bytes(int(np.prod(shape))), np.uint8).reshape(shape)

        windows = np.empty(BLOCK, WINDOWS)
        windows["signs"] = random_bytes(BLOCK, COUNT, BITS // 8)
        corners = random_bytes(BLOCK, COUNT, 2) // 2
        windows["boxes"] = np.dstack([corners, corners + EDGE // 2])
        taken = np.bitwise_and(*random_bytes(2, BLOCK, SUBJECTS, BITS // 8))
        taken[subjects % PLACED_EVERY > 0] = 0
        places = windows["signs"][:, 1 : SUBJECTS + 1]
        places[:] = places & ~taken | self.patterns[subjects] & taken
        return windows

    def blocks(self, images):
        return (self.block(number) for number in range(images // BLOCK))
