"""Learning the terms of a thesaurus that have too few examples to be learned, or tested, one by one.

A rare term has several weak clues: its name, what the images under its broader terms look like, its own few examples,
and a title that mentions it. One logistic regression for all the rare terms says what each clue is worth here. It is
fitted to the catalogued images, each of which is left out of the clues about it. So a term with one example shows how
a term with none fares, and a clue that this collection does not bear out gets no weight.

The result is the chance that an indexer would give the term. That is less than the chance that it is true.
"""

from dataclasses import asdict, dataclass
from functools import cache

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.sources import carriers, fold_groups
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import fit_sigmoid
from tagrel_index.learning.scorers.ridge import PENALTY, Ridge
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile

FEWEST_HELD_OUT = 30
"""With fewer held-out examples of rare terms than this, nothing can be said of the clues."""

# These bound the regression's work: its terms, its images, and of each term's other images the likeliest and some more.
_MOST_TERMS, _MOST_IMAGES, _LIKELIEST, _DRAWN = 1500, 3000, 30, 50
_EXAMPLE_SCALE = 10  # brings a ridge regression on a few examples to the scale of the standardised clues
_PRIOR_VARIANCE = 10.0  # of each weight
_SEEN_FROM, _FLATTEST = 0.1, 0.4  # a probability, and a slope
_UNCHANGED, _CALIBRATION_PRIOR = Sigmoid(1, 0), (3.0, 1.0)
_PICTURED = ("name", "broader", "broadest", "examples")
"""The clues that are linear in the picture's vector. They come first."""
_CLUES = (*_PICTURED, "mention", "mention's record", "count", "unused")


@dataclass(frozen=True)
class _Evidence:
    """What is known of one term, as rows of the collection."""

    examples: Ints
    mentions: Ints


class RareTerms:
    """The work that all rare terms share. `weights` is None if the collection cannot say what the clues are worth."""

    def __init__(self, collection: Collection, needed: int) -> None:
        assert collection.terms
        assert collection.names
        self._collection, self._names, self._needed = collection, collection.names.vectors, needed
        self._groups = collection.derived(fold_groups)
        self._kernel = collection.derived(principal_kernel).ridged(PENALTY / len(collection.vectors))
        self._sources = [source for source in collection.evidence if source != "caption"]
        self._heading = cache(self._fit_heading)

        rng = np.random.default_rng(0)
        catalogued = np.zeros(len(collection.vectors), dtype=bool)
        for source in self._sources:
            catalogued[collection.evidence[source].indices] = True
        self._catalogued = catalogued
        self._rows = rng.permutation(collection.sample[catalogued[collection.sample]])[:_MOST_IMAGES]
        # Names are standardised over these, whether they were catalogued or not.
        self._typical = collection.vectors[rng.permutation(collection.sample)[:_MOST_IMAGES]]
        self.weights, self._intercept, self._probability = self._fit(rng)

    def examples(self, term: int) -> Ints:
        """The rows that people gave the term, or a narrower one, and that no reviewer has rejected."""
        collection, below = self._collection, self._collection.families.below(term)
        judged, verdicts = collection.judged(term)
        given = np.concatenate([judged[verdicts], *(carriers(collection, source, below) for source in self._sources)])
        return np.setdiff1d(given, judged[~verdicts])

    def _evidence(self, term: int) -> _Evidence:
        collection = self._collection
        mentions = carriers(collection, "caption", [term]) if "caption" in collection.evidence else self._rows[:0]
        return _Evidence(self.examples(term), mentions[self._catalogued[mentions]])

    def _fit_heading(self, heading: int) -> tuple[Part, Floats]:
        """What the images under a heading look like, standardised, and its held-out values on the regression's rows."""
        labels = np.zeros(len(self._collection.vectors), dtype=bool)
        labels[self.examples(heading)] = True
        # A heading says nothing if every image is under it, or so few that they may all be one term's.
        if labels.sum() <= self._needed or labels[self._rows].all():
            return Part(np.zeros_like(self._collection.vectors[0]), 0), np.zeros(len(self._rows))
        part, held_out = self._collection.derived(Ridge).fit(labels, self._rows)
        mean, scale = float(held_out.mean()), 1 / (float(held_out.std()) or np.inf)
        return Part(part.values * scale, (part.bias - mean) * scale), (held_out - mean) * scale

    def _levels(self, term: int) -> tuple[list[int], list[int]]:
        """The terms just above it, and those above them."""
        ancestors = self._collection.families.ancestors
        higher = set().union(*(ancestors[above] for above in ancestors.get(term, ())))
        return sorted(ancestors.get(term, set()) - higher), sorted(higher)

    def _name_parts(self, terms: Ints) -> tuple[Floats, Floats]:
        """Weights (terms, d) and biases that give each name's standardised cosine."""
        cosines = self._typical @ self._names[terms].T
        spreads = np.where(cosines.std(axis=0) > 0, cosines.std(axis=0), 1)
        return self._names[terms] / spreads[:, None], -cosines.mean(axis=0) / spreads

    def _likeness(self, examples: Ints) -> Floats:
        """The kernel's function for these examples. It is their ridge regression, scaled."""
        function: Floats = self._kernel.embed(examples).sum(axis=0) * _EXAMPLE_SCALE / len(self._collection.vectors)
        return function

    def _fit(self, rng: np.random.Generator) -> tuple[Floats | None, float, Sigmoid]:
        from sklearn.linear_model import LogisticRegression  # it is slow to load, and few collections need it

        assert self._collection.terms
        named = [term for term in self._collection.terms.columns if self._names[term].any()]
        known = {term: self._evidence(term) for term in named}
        # A term that has just enough examples is rare when one of them is left out.
        rare = [term for term in named if len(known[term].examples) <= self._needed]
        if not rare or len(self._rows) < FEWEST_HELD_OUT:
            return None, 0.0, _UNCHANGED
        # Only some of the unused terms have been read. They stand for all, or a new term would seem far too likely.
        # A thesaurus may list hardly more than the terms in use. An unused one is still expected at most once in as
        # many images again, so there are taken to be at least as many of them as of those with one example.
        unused, used_once = (sum(len(known[term].examples) == count for term in rare) for count in (0, 1))
        stands_for = max(self._collection.terms.unused, used_once, unused) / max(unused, 1)
        terms = rng.permutation(rare)[:_MOST_TERMS]
        directions, biases = self._name_parts(terms)
        by_name = directions @ self._collection.vectors[self._rows].T + biases[:, None]
        by_examples = self._kernel.score([self._likeness(known[term].examples) for term in terms], self._rows)

        tables = []
        for term, name, likeness in zip(terms.tolist(), by_name, by_examples, strict=True):
            clues, given, is_rare = self._held_out_clues(term, known[term], name, likeness)
            weights = _thinned(clues, given, is_rare, rng) * (1 if len(known[term].examples) else stands_for)
            tables.append(np.column_stack([clues, given, weights])[weights > 0])
        table = np.concatenate(tables)
        clues, given, weights = table[:, :-2], table[:, -2] > 0, table[:, -1]
        if min(given.sum(), (~given).sum()) < FEWEST_HELD_OUT:
            return None, 0.0, _UNCHANGED
        fitted = LogisticRegression(C=_PRIOR_VARIANCE, solver="newton-cholesky").fit(clues, given, weights)
        # A picture that fits a clue better is never less likely for it, whatever a few examples suggest.
        while (contrary := np.flatnonzero(fitted.coef_[0, : len(_PICTURED)] < 0)).size:
            clues[:, contrary] = 0
            fitted.fit(clues, given, weights)
        return (
            fitted.coef_[0],
            float(fitted.intercept_[0]),
            _calibrated(fitted.decision_function(clues), given, weights),
        )

    def _held_out_clues(self, term: int, known: _Evidence, name: Floats, likeness: Floats) -> tuple[Floats, Mask, Mask]:
        """The clues (rows, clues) as they would be without each row's group, the labels, and where the term is rare."""
        rows, groups = self._rows, self._groups

        def outside_own_group(members: Ints) -> Ints:
            counts: Ints = len(members) - np.bincount(groups[members], minlength=len(groups))[groups[rows]]
            return counts

        likeness = likeness.copy()
        for place in np.flatnonzero(np.isin(groups[rows], groups[known.examples])):
            others = known.examples[groups[known.examples] != groups[rows[place]]]
            likeness[place] = self._kernel.embed(rows[[place]])[0] @ self._likeness(others)
        # The kernel was fitted to these images too, which makes them seem less like any other than a new image would.
        likeness /= 1 - self._collection.derived(Ridge).leverage[rows]
        broader, broadest = (
            sum((self._heading(above)[1] / len(level) for above in level), np.zeros(len(rows)))
            for level in self._levels(term)
        )
        count, mentioned = outside_own_group(known.examples), np.isin(rows, known.mentions)
        record = _record(
            outside_own_group(np.intersect1d(known.mentions, known.examples)), outside_own_group(known.mentions)
        )
        clues = [name, broader, broadest, likeness, mentioned, mentioned * record, np.log1p(count), count == 0]
        return np.column_stack(clues), np.isin(rows, known.examples), count < self._needed

    def model(self, term: int, recipe: Recipe) -> TagModel:
        """Its score is the regression's log-odds."""
        assert self.weights is not None
        collection, known, weight = self._collection, self._evidence(term), dict(zip(_CLUES, self.weights, strict=True))
        [direction], [bias] = self._name_parts(np.array([term]))
        parts = [(weight["name"], Part(direction, float(bias)))]
        shares = {"name": weight["name"], "broader": 0.0}
        for clue, level in zip(("broader", "broadest"), self._levels(term), strict=True):
            parts += [(weight[clue] / len(level), self._heading(above)[0]) for above in level]
            shares["broader"] += weight[clue] * bool(level)
        if count := len(known.examples):
            likeness = self._kernel.export(self._likeness(known.examples), 0)
            parts.append((weight["examples"], likeness))
            shares["few"] = weight["examples"] * float((self._typical @ likeness.values).std())
        constant = self._intercept + weight["count"] * np.log1p(count) + weight["unused"] * (count == 0)
        values = np.sum([share * part.values for share, part in parts], axis=0).astype(np.float32)
        whole = Part(values, float(constant + sum(share * part.bias for share, part in parts)))

        record = _record(len(np.intersect1d(known.mentions, known.examples)), len(known.mentions))
        profile = TagProfile(
            collection.tags[term],
            name_only=not count,
            thorough=True,
            field=collection.families.field_of.get(term),
            ancestors=tuple(collection.tags[above] for above in collection.families.above(term) if above != term),
            text_shifts=(max(float(weight["mention"] + weight["mention's record"] * record), 0.0), 0.0),
        )
        total = float(sum(shares.values())) or 1.0
        return TagModel(
            profile,
            (whole,),
            self._probability,
            self._probability,
            source_weights={source: float(share) / total for source, share in shares.items()},
            details={"recipe": asdict(recipe), "examples": count, "judgments": len(collection.judged(term)[0])},
        )


def _record(confirmed: Ints | int, mentions: Ints | int) -> Floats:
    """The log of the share of a word's mentions that indexers confirmed, with half a mention on either side."""
    record: Floats = np.log((confirmed + 0.5) / (mentions + 1))
    return record


def _calibrated(odds: Floats, given: Mask, weights: Floats) -> Sigmoid:
    """The regression's log-odds, made right for the pairs that people will see.

    It is fitted mostly to improbable pairs, and its straight line overshoots at the far end.
    """
    seen = odds >= logit(_SEEN_FROM)
    if seen.sum() < FEWEST_HELD_OUT:
        return _UNCHANGED
    fitted = fit_sigmoid(odds[seen], given[seen].astype(np.float64), weights[seen], _UNCHANGED, _CALIBRATION_PRIOR)
    # A flatter line would raise the improbable pairs, which it has not seen. It is turned about its middle instead.
    slope = max(fitted.slope, _FLATTEST)
    return Sigmoid(slope, fitted.intercept + (fitted.slope - slope) * float(odds[seen].mean()))


def _thinned(clues: Floats, given: Mask, usable: Mask, rng: np.random.Generator) -> Floats:
    """A weight for each of one term's pairs. Most are plain noes, so a few of those stand for the rest."""
    kept = given | (clues[:, _CLUES.index("mention")] > 0)
    kept[np.argsort(-clues[:, : len(_PICTURED)].sum(axis=1))[:_LIKELIEST]] = True
    weights, rest = (kept & usable).astype(np.float64), np.flatnonzero(usable & ~kept)
    drawn = rng.permutation(rest)[:_DRAWN]
    weights[drawn] = len(rest) / max(len(drawn), 1)
    return weights


def learn_rare_term(collection: Collection, term: int, recipe: Recipe) -> tuple[TagModel, Ints] | None:
    """The model and the rows of its examples. None if this is no rare term, or the clues' worth is unknown."""
    names, needed = collection.names if recipe.use_names else None, max(recipe.min_examples, 1)
    if not (collection.terms and term in collection.terms.columns and names and names.vectors[term].any()):
        return None
    shared = collection.derived(RareTerms, needed)
    examples = shared.examples(term)
    return None if shared.weights is None or len(examples) >= needed else (shared.model(term, recipe), examples)
