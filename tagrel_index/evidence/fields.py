"""Recognising the plain fields of a collection, and reading a tag's name in the context of its field."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

SUBJECT = "subject"
"""The name of the field that all the tags form, in a collection with one tag to an image."""

MAX_MEETING = 0.05
"""Tags count as exclusive if, of the images that have one of them, at most this share has two or more."""
MIN_IMAGES = 20
"""With fewer tagged images than this, tags may seem exclusive by chance."""
MIN_COVERAGE = 0.2
"""Tags that are not spelled field:value form a field only if at least this share of the images is tagged."""

# Matches field:value. The field must start with a letter, which rules out times and ratios. The value may not start
# with a slash or hold an equals sign, which rules out web addresses and Flickr's machine tags.
_SPELLED = re.compile(r"([^\W\d_][^:]*?)\s*:\s*([^/=\s][^=]*)")
_WORD_BREAK = re.compile(r"[-_\s]+|(?<=[a-z]{2})(?=[A-Z][a-z])")


def find_fields(presence: Any, tags: Sequence[str]) -> dict[str, list[int]]:
    """The plain fields, each with its tags' columns. `presence` is sparse (images, tags): the owner tags of a sample.

    Tags spelled `field:value` are a field if hardly any image has two of them. If there is no such field, and nearly
    every tagged image has one tag, then all the tags in use are the field `subject`.
    """
    # Every command imports this module with the settings, and loading these two would double its start-up time.
    import numpy as np
    from scipy import sparse

    given = sparse.csc_array(presence != 0)
    spelled = defaultdict[str, list[int]](list)
    for column, tag in enumerate(tags):
        if match := _SPELLED.fullmatch(tag):
            spelled[match[1]].append(column)
    if found := {name: columns for name, columns in spelled.items() if _exclusive(given[:, columns], MIN_IMAGES)}:
        return found
    if _exclusive(given, max(MIN_IMAGES, MIN_COVERAGE * given.shape[0])):
        return {SUBJECT: np.flatnonzero(np.diff(given.indptr)).tolist()}
    return {}


def _exclusive(given: Any, least_images: float) -> bool:
    """Whether two or more of these tags are in use, on enough images, and hardly any image has two of them."""
    import numpy as np

    counts = np.unique(given.indices, return_counts=True)[1]
    if np.count_nonzero(np.diff(given.indptr)) < 2 or len(counts) < least_images:
        return False
    return bool((counts > 1).mean() <= MAX_MEETING)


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
