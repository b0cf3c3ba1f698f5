"""Simulated collections of any size: clustered vectors, and owner tags that are long-tailed, patchy and partly wrong.

An image has one theme and a few subjects, mostly of that theme. Its vector is the theme's centre, plus each subject's
direction as far as the subject is prominent, plus noise with the falling spectrum of real embeddings. Owners mostly
write the prominent subjects. A larger collection begins with the images of a smaller one.
"""

from dataclasses import dataclass

import numpy as np

WIDTH, TAGS, THEMES = 768, 2000, 50
SUBJECTS = 8  # true tags of an image
BLOCK = 4000


@dataclass
class Block:
    keys: list[str]
    vectors: np.ndarray
    subjects: np.ndarray  # (images, SUBJECTS): what is true of each
    written: np.ndarray  # rows of (image, tag number)


def tag_name(number):
    return f"tag{number:04}"


class World:
    def __init__(self, width=WIDTH):
        rng = np.random.default_rng(0)
        self._spectrum = (1 / np.sqrt(np.arange(width) + 30)).astype(np.float32)
        self._spectrum /= np.linalg.norm(self._spectrum)
        self._centres, self.directions = self._noise(rng, THEMES), self._noise(rng, TAGS)
        self.directions *= rng.choice([0, 0.25, 0.4], (TAGS, 1), p=[0.25, 0.25, 0.5])  # a quarter cannot be seen
        self._popularity = 1 / (np.arange(TAGS) + 20)
        self._popularity /= self._popularity.sum()

    def _noise(self, rng, count):
        return rng.standard_normal((count, len(self._spectrum)), dtype=np.float32) * self._spectrum

    def block(self, number):
        rng = np.random.default_rng([1, number])
        drawn = rng.choice(TAGS, (BLOCK, SUBJECTS + 1), p=self._popularity)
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

    def blocks(self, images):
        return (self.block(number) for number in range(images // BLOCK))
