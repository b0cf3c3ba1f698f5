"""Tags that constrain each other: the values of a field, and parents and children. Tags are columns here."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from scipy.special import logsumexp

from tagrel_index.arrays import Floats
from tagrel_index.errors import InputError
from tagrel_index.scoring.scores import Scores

Fields = Mapping[str, Sequence[int]]
"""Each field's name, and the columns of its values."""
Parents = Mapping[int, Sequence[int]]
"""A tag's column, and the columns of the tags that it implies."""


class Families:
    """Fields and a hierarchy over `width` columns, checked. Raises InputError for a cycle or a tag in two fields."""

    def __init__(self, width: int, fields: Fields | None = None, parents: Parents | None = None) -> None:
        fields, parents = fields or {}, parents or {}
        for columns in (*fields.values(), parents.keys(), *parents.values()):
            if outside := [column for column in columns if not 0 <= column < width]:
                raise InputError(f"a field or the hierarchy names column {outside[0]}, but there are {width} tags")

        self.ancestors: dict[int, set[int]] = {}
        """Everything that a tag implies. A tag comes after its ancestors."""
        self.descendants: dict[int, set[int]] = {}
        for tag in _parents_first(parents):
            self.ancestors[tag] = {
                above for parent in parents.get(tag, ()) for above in (int(parent), *self.ancestors[parent])
            }
            for ancestor in self.ancestors[tag]:
                self.descendants.setdefault(ancestor, set()).add(tag)

        self.values: dict[str, list[int]] = {}
        """The values that compete. One that another implies, as `bird` beside `falcon`, is only its parent."""
        self.field_of: dict[int, str] = {}
        for name, columns in fields.items():
            listed = {int(column) for column in columns}
            if values := sorted(tag for tag in listed if listed.isdisjoint(self.descendants.get(tag, ()))):
                self.values[name] = values
            for value in values:
                if self.field_of.setdefault(value, name) != name:
                    raise InputError(f"column {value} is a value of both {self.field_of[value]!r} and {name!r}")

    def below(self, *tags: int) -> list[int]:
        """The tags, and all that imply one of them."""
        return sorted(set(tags).union(*(self.descendants.get(tag, ()) for tag in tags)))

    def above(self, tag: int) -> list[int]:
        """The tag, and all that it implies."""
        return sorted({tag, *self.ancestors.get(tag, ())})

    def rivals(self, tag: int) -> list[int]:
        """The other values of the tag's field."""
        return [value for value in self.values[self.field_of[tag]] if value != tag] if tag in self.field_of else []


def _parents_first(parents: Parents) -> list[int]:
    try:
        return [int(tag) for tag in TopologicalSorter(parents).static_order()]
    except CycleError as error:
        raise InputError(f"the hierarchy has a cycle, through columns {error.args[1]}") from None


def reconcile(scores: Scores, fields: Fields | None = None, parents: Parents | None = None) -> Scores:
    """Scores in which a field's probabilities sum to 1 at most, and a parent is at least as probable as its child.

    A value's score becomes the log-odds of its new probability, so that both rank images alike. A tag's result depends
    only on the tags that fields and the hierarchy connect it to. Reconciling twice changes nothing.
    """
    if not fields and not parents:
        return scores
    families = Families(scores.score.shape[1], fields, parents)
    competing = [values for values in families.values.values() if len(values) > 1]
    if not competing and not families.descendants:
        return scores
    score, probability, chance = scores.score.copy(), scores.probability.copy(), scores.owner_chance.copy()
    for values in competing:
        score[:, values] = odds_against_the_rest(scores.claim[:, values])
        probability[:, values] = _at_most_one(np.exp(-np.logaddexp(0, -score[:, values])))

    for parent in reversed([tag for tag in families.ancestors if tag in families.descendants]):
        children = sorted(families.descendants[parent])
        probability[:, parent] = np.maximum(probability[:, parent], _any_of(probability, children, families))
        chance[:, parent] = chance[:, [parent, *children]].max(axis=1)
    # A parent may itself be a value, and raising it may overfill its field. Both of these steps only lower.
    for values in competing:
        probability[:, values] = _at_most_one(probability[:, values])
    for child in families.ancestors:
        probability[:, child] = probability[:, families.above(child)].min(axis=1)
    return Scores(score, probability, chance, scores.claim, scores.box)


def odds_against_the_rest(claims: Floats) -> Floats:
    """Each value's log-odds, when an image has one of them or none. Claims (images, values) are log-odds against none.

    This is the softmax of the claims and 0. It stays exact where a probability would round to 1.
    """
    rows, best = np.arange(len(claims)), claims.argmax(axis=1)
    total = np.logaddexp(0, logsumexp(claims, axis=1, keepdims=True))
    others = claims.copy()
    others[rows, best] = -np.inf
    odds: Floats = others - total - np.log1p(-np.exp(others - total))
    odds[rows, best] = claims[rows, best] - np.logaddexp(0, logsumexp(others, axis=1))
    return odds


def _at_most_one(probability: Floats) -> Floats:
    """Rows scaled down where they sum to over 1, less a margin for rounding in whatever adds them up later."""
    ceiling = np.float32(1 - 1e-6)
    scaled: Floats = probability * (ceiling / np.maximum(probability.sum(axis=1, keepdims=True), ceiling))
    return scaled


def _any_of(probability: Floats, tags: list[int], families: Families) -> Floats:
    """The least chance that one of the tags is true. Values of one field exclude each other, so theirs add up."""
    exclusive: dict[str | int, list[int]] = {}
    for tag in tags:
        exclusive.setdefault(families.field_of.get(tag, tag), []).append(tag)
    least: Floats = np.max([probability[:, group].sum(axis=1) for group in exclusive.values()], axis=0).clip(max=1)
    return least
