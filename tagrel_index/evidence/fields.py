"""Recognising the plain fields of a collection, and reading a tag's name in the context of its field."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

SUBJECT = "subject"
"""The name of the field that all the tags form, in a collection with one tag to an image."""

MAX_MEETING = 0.05
"""Tags count as exclusive if, of the images that have one of them, at most this share has two or more."""

MAX_RUNNERS_UP = 0.5
"""One tag to an image is only the owners' habit if `_runners_up` is above this."""

MIN_IMAGES = 20
"""With fewer tagged images than this, tags may seem exclusive by chance."""
MIN_COVERAGE = 0.2
"""Tags that are not spelled field:value form a field only if at least this share of the images is tagged."""

SLACK = 4
"""A field that stands already is given this many times the room, so that it does not come and go with one upload."""

_LOOKED_AT = 1000  # pictures

# Matches field:value. The field must start with a letter, which rules out times and ratios. The value may not start
# with a slash or hold an equals sign, which rules out web addresses and Flickr's machine tags.
_SPELLED = re.compile(r"([^\W\d_][^:]*?)\s*:\s*([^/=\s][^=]*)")
_WORD_BREAK = re.compile(r"[-_\s]+|(?<=[a-z]{2})(?=[A-Z][a-z])")


def find_fields(
    presence: Any, tags: Sequence[str], *, pictures: Callable[[Any], Any] | None = None, standing: Collection[str] = ()
) -> dict[str, list[int]]:
    """The plain fields, each with its tags' columns. `presence` is sparse (images, tags): the owner tags of a sample.

    Tags spelled `field:value` are a field if hardly any image has two of them. If there is no such field, and nearly
    every tagged image has one tag, then all the tags in use are the field `subject`, unless the pictures show two.
    `pictures` gives the vectors of some rows, and `standing` names the fields that were found before.
    """
    # Every command imports this module with the settings, and loading these two would double its start-up time.
    import numpy as np
    from scipy import sparse

    given = sparse.csc_array(presence != 0)
    known = {name.casefold() for name in standing}

    def exclusive(name: str, own: Any, least_images: float) -> bool:
        slack = SLACK if name.casefold() in known else 1
        counts = np.unique(own.indices, return_counts=True)[1]
        enough = np.count_nonzero(np.diff(own.indptr)) >= 2 and len(counts) * slack >= least_images
        return bool(enough and (counts > 1).mean() <= MAX_MEETING * slack)

    spelled = defaultdict[str, list[int]](list)
    for column, tag in enumerate(tags):
        if match := _SPELLED.fullmatch(tag):
            spelled[match[1]].append(column)
    if found := {name: columns for name, columns in spelled.items() if exclusive(name, given[:, columns], MIN_IMAGES)}:
        return found
    if not exclusive(SUBJECT, given, max(MIN_IMAGES, MIN_COVERAGE * given.shape[0])):
        return {}
    # For a field that stands, the limit lies half-way to 1, which is the share where pictures show two tags.
    most = (1 + MAX_RUNNERS_UP) / 2 if SUBJECT in known else MAX_RUNNERS_UP
    if pictures and _runners_up(given, pictures) > most:
        return {}
    return {SUBJECT: np.flatnonzero(np.diff(given.indptr)).tolist()}


def _runners_up(given: Any, pictures: Callable[[Any], Any]) -> float:
    """How often an image carries the tag that fits it second best, over how often it carries the best.

    A tag's fit is the cosine to the mean of its other images. If each picture shows an animal and a place, and its
    owner writes either, the result is near 1. If it shows one thing, the result is small, even with many wrong tags.
    """
    import numpy as np

    rows = np.unique(given.indices)
    rows = rows[:: -(-len(rows) // _LOOKED_AT)]
    written, vectors = given[rows][:, np.flatnonzero(given[rows].sum(axis=0))].toarray(), pictures(rows)
    vectors = vectors - vectors.mean(axis=0)
    sums, own = written.T @ vectors, written * np.square(vectors).sum(axis=1, keepdims=True)
    products = vectors @ sums.T
    fit = (products - own) / np.sqrt(np.maximum(np.square(sums).sum(axis=1) - 2 * written * products + own, 1e-12))
    by_fit = np.take_along_axis(written, np.argsort(-fit, axis=1), axis=1)
    return float(by_fit[:, 1:2].sum() / max(by_fit[:, 0].sum(), 1))


def field_and_value(tag: str) -> tuple[str | None, str]:
    """The two parts of a tag that is spelled `field:value`. Any other tag has no field, and is its own value."""
    match = _SPELLED.fullmatch(tag)
    return (match[1], match[2]) if match else (None, tag)


def name_text(tag: str, field: str | None = None) -> str:
    """The text to embed for a tag: its words, followed by those of its field if it has one.

    Pass both as they were spelled, because a capital can mark the start of a word.

    >>> name_text("baseColour:Navy Blue", "baseColour"), name_text("red", "colour"), name_text("Granny-Smith")
    ('navy blue base colour', 'red colour', 'granny smith')
    """
    if field is not None and (match := _SPELLED.fullmatch(tag)) and match[1].casefold() == field.casefold():
        field, tag = match.groups()
    context = "" if field in (None, SUBJECT) else field
    return _WORD_BREAK.sub(" ", f"{tag} {context}").strip().lower() or tag
