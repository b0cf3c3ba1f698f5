"""The tag's name as evidence, through an image-text model."""

from collections.abc import Callable, Sequence

import numpy as np

from tagrel_index.arrays import Floats

_PHRASES = ("a photo with {} in it", "a photo with {} in the background")
_CONTRAST = 0.7


def scene_vectors(embed: Callable[[Sequence[str]], Floats], texts: Sequence[str]) -> Floats:
    """`Names.scenes` for these names or descriptions, given the function that embeds text.

    A bare name finds pictures of its subject. These phrases also find it as a minor part of a scene, once most of what
    the same phrases say about "something" is taken away.
    """
    phrases = [phrase.format(text) for text in ["something", *texts] for phrase in _PHRASES]
    means = embed(phrases).reshape(len(texts) + 1, len(_PHRASES), -1).mean(axis=1)
    return np.asarray(means[1:] - _CONTRAST * means[0], dtype=np.float32)
