"""Recognising the plain fields of a collection, and reading a tag's name in the context of its field."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

SUBJECT = "subject"
"""The name of the field that all the tags form, in a collection with one tag to an image."""

MAX_MEETING = 0.05
"""Tags hardly ever meet if at most this share of their images has two of them."""
MIN_IMAGES = 20
"""With fewer tagged images, tags that never meet say little."""
MIN_COVERAGE = 0.2
"""Where few images are tagged, unrelated tags seldom meet either, so they need the spelling to be a field."""

# The field starts with a letter, which leaves out times and ratios. Addresses and Flickr's machine tags are no values.
_SPELLED = re.compile(r"([^\W\d_][^:]*?)\s*:\s*([^/=\s][^=]*)")
_WORD_BREAK = re.compile(r"[-_\s]+|(?<=[a-z]{2})(?=[A-Z][a-z])")


def find_fields(presence: Any, tags: Sequence[str]) -> dict[str, list[int]]:
    """The plain fields, each with its tags' columns. `presence` is sparse (images, tags): the owner tags of a sample.

    Tags spelled `field:value` are a field if they hardly ever meet. If none are, and nearly every tagged image has one
    tag, then all the tags in use are the field `subject`.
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
    """Whether two or more of these tags are in use, on enough images, and hardly ever meet."""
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

    Pass both as they were spelled, since capitals can part words.

    >>> name_text("baseColour:Navy Blue", "baseColour"), name_text("red", "colour"), name_text("Granny-Smith")
    ('navy blue base colour', 'red colour', 'granny smith')
    """
    if field is not None and (match := _SPELLED.fullmatch(tag)) and match[1].casefold() == field.casefold():
        field, tag = match.groups()
    context = "" if field in (None, SUBJECT) else field
    return _WORD_BREAK.sub(" ", f"{tag} {context}").strip().lower() or tag
