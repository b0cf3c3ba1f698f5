"""Giving each term of a thesaurus a tag of its own."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count

from tagrel_index.limits import MAX_TAG_CHARACTERS

_WITHOUT_SELECTORS = str.maketrans("", "", "\ufe0e\ufe0f")
_MOST_QUALIFYING_CHARACTERS = 60


def same_name(label: str) -> str:
    """It is equal for any two labels that tagrel.normalize_tag makes equal."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().translate(_WITHOUT_SELECTORS).split())


def tags_of_terms(labels: Mapping[str, str], broader: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The tag for each term's id. Terms that share a label get the nearest broader term that tells them apart.

    A term at the top has none, and keeps the bare label. The id serves where no broader term does.

    >>> tags_of_terms({"1": "adults", "2": "nudes", "3": "figure", "4": "figure"}, {"3": ["1"], "4": ["2"]})
    {'1': 'adults', '2': 'nudes', '3': 'figure (adults)', '4': 'figure (nudes)'}
    """
    sharing = defaultdict[str, list[str]](list)
    for term_id in sorted(labels):
        sharing[same_name(labels[term_id])].append(term_id)
    tags = {ids[0]: labels[ids[0]] for ids in sharing.values() if len(ids) == 1}
    taken = {same_name(tag) for tag in tags.values()}
    for ids in (ids for ids in sharing.values() if len(ids) > 1):
        choices = {
            term_id: [_qualified(labels[term_id], above) for above in _labels_above(term_id, labels, broader)]
            or [labels[term_id]]
            for term_id in ids
        }
        claims = Counter(name for own in choices.values() for name in set(map(same_name, own)))
        for term_id, own in choices.items():
            distinct = [tag for tag in own if claims[same_name(tag)] == 1]
            by_number = (_qualified(labels[term_id], str(n)) for n in chain([term_id.rpartition("/")[2]], count(2)))
            tags[term_id] = next(tag for tag in chain(distinct, by_number) if same_name(tag) not in taken)
            taken.add(same_name(tags[term_id]))
    return tags


def _labels_above(term_id: str, labels: Mapping[str, str], broader: Mapping[str, Sequence[str]]) -> list[str]:
    """The nearest come first."""
    line = [term_id]
    for below in line:
        line += [above for above in sorted(broader.get(below, ())) if above not in line]
    return [labels[above] for above in line[1:]]


def _qualified(label: str, qualifier: str) -> str:
    bracket = f" ({qualifier[:_MOST_QUALIFYING_CHARACTERS].strip()})"
    return label[: MAX_TAG_CHARACTERS - len(bracket)].rstrip() + bracket
