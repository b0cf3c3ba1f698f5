"""Reading a term of a thesaurus by its place: its name with the broader term, and titles as far as indexers agree."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from tagrel_index.arrays import Floats
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.fields import name_text

_WITHIN = " \u203a "  # between a broader term and a name, in the phrase under which their vector is stored
_QUALIFIER = re.compile(r"(?<=\S)\s+(\([^()]*\)|-\s+(non.?specific|unspecified|general))$", re.IGNORECASE)

_PRIOR_MENTIONS = 2
"""A term's mentions are taken to be as reliable as those of the others, with the weight of this many mentions."""
_MISLEADING_BELOW = 0.5
"""A word means something else in titles if indexers confirm it less than this share as often as the usual term's."""


def plain_label(label: str) -> str:
    """The words that a title would use.

    >>> plain_label("Calais - non-specific"), plain_label("studies (rooms)")
    ('Calais', 'studies')
    """
    return _QUALIFIER.sub("", label)


def phrase_in_place(name: str, broader: str | None) -> str:
    """The phrase for a name, as `name_text` gives it, under the term that has this label."""
    return f"{name_text(plain_label(broader))}{_WITHIN}{name}" if broader else name


def name_in(phrase: str) -> str:
    return phrase.rpartition(_WITHIN)[2]


def name_vectors(embed: Callable[[Sequence[str]], Floats], phrases: Sequence[str]) -> Floats:
    """For a name that has a broader term, this is the mean of the bare name and of "broader: name".

    The second alone does worse than the bare name, because the model then looks for the broader term.
    """
    texts = [(name_in(phrase), phrase.replace(_WITHIN, ": ")) for phrase in phrases]
    distinct = list(dict.fromkeys(text for pair in texts for text in pair))
    vectors = dict(zip(distinct, embed(distinct), strict=True))
    return np.array([(vectors[bare] + vectors[placed]) / 2 for bare, placed in texts], dtype=np.float32)


def without_misleading_mentions(collection: Collection) -> Collection:
    """Leave out the captions' evidence for each term whose word they use in another sense.

    "Study of Sky" mentions `study`, but the images with such titles that were catalogued hardly ever got that room.
    """
    if not (collection.terms and {"owner", "caption"} <= collection.evidence.keys()):
        return collection
    written, captions = collection.evidence["owner"] != 0, collection.evidence["caption"]
    checked = (captions != 0).multiply((written.sum(axis=1) > 0)[:, None])
    terms = np.array(collection.terms.columns, dtype=int)
    mentions, confirmed = checked.sum(axis=0)[terms], checked.multiply(written).sum(axis=0)[terms]
    if not confirmed.any():
        return collection
    usual = np.mean(confirmed[mentions > 0] / mentions[mentions > 0])
    rates = (confirmed + _PRIOR_MENTIONS * usual) / (mentions + _PRIOR_MENTIONS)
    kept = np.ones(len(collection.tags), dtype=np.float32)
    kept[terms[rates < _MISLEADING_BELOW * usual]] = 0
    return replace(collection, evidence=collection.evidence | {"caption": captions @ sparse.diags_array(kept)})
