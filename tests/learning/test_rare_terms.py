"""Simulated: 8 headings with 40 terms each. A picture shows one term, and looks like that term and its heading."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tagrel_index.evidence.collection import Collection, Names, Terms
from tagrel_index.evidence.hierarchy import with_implied
from tagrel_index.evidence.terms import name_vectors, phrase_in_place
from tagrel_index.learning.rare_terms import learn_rare_term
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.scorer import Scorer

HEADINGS, TERMS, WIDTH, IMAGES = 8, 320, 64, 500
COLUMNS = TERMS + HEADINGS


def pairs(rows, columns):
    return sparse.csc_array((np.ones(len(rows)), (rows, columns)), shape=(IMAGES, COLUMNS))


class World:
    def __init__(self, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.looks, self.heading_looks = rng.normal(size=(TERMS, WIDTH)), rng.normal(size=(HEADINGS, WIDTH))
        self.shown = rng.integers(TERMS, size=IMAGES)
        counts = np.bincount(self.shown, minlength=TERMS)
        self.rare = np.flatnonzero(counts < 5)
        names = np.vstack([self.looks + 2 * rng.normal(size=self.looks.shape), np.zeros((HEADINGS, WIDTH))])
        self.collection = Collection(
            self.pictures(self.shown),
            [str(column) for column in range(COLUMNS)],
            {"owner": pairs(np.arange(IMAGES), self.shown)},
            names=Names(names.astype(np.float32), 10, -10),
            fields={},
            parents={term: [TERMS + term % HEADINGS] for term in range(TERMS)},
            terms=Terms(range(COLUMNS), unused=int((counts == 0).sum())),
        )

    def pictures(self, terms):
        noise = 2 * self.rng.normal(size=(len(terms), WIDTH))
        return (self.looks[terms] + self.heading_looks[terms % HEADINGS] + noise).astype(np.float32)

    def tried(self, collection):
        """The rare terms' models, their probabilities for new pictures, and which of those are true."""
        models = [learn_rare_term(collection, term, Recipe())[0] for term in self.rare.tolist()]
        shown = self.rng.integers(TERMS, size=1500)
        probability = Scorer(models, reconciled=False).score(self.pictures(shown)).probability
        return models, probability, shown[:, None] == self.rare


def test_rare_terms_are_right_as_often_as_they_claim_and_gain_from_their_headings():
    world = World()
    _, probability, truth = world.tried(world.collection)
    sure = probability >= 0.4
    assert sure.sum() > 200
    assert truth[sure].mean() == pytest.approx(probability[sure].mean(), abs=0.07)
    _, without_headings, its_truth = world.tried(replace(world.collection, parents=None))
    assert np.log(probability[truth]).mean() > np.log(without_headings[its_truth]).mean() + 0.1


def test_clues_that_the_collection_does_not_bear_out_propose_nothing():
    world = World()
    shuffled = {"owner": pairs(world.rng.permutation(IMAGES), world.shown)}
    assert world.tried(replace(world.collection, evidence=shuffled))[1].max() < 0.1


def test_photos_of_one_item_do_not_vouch_for_each_other():
    world = World()
    half = np.arange(IMAGES) // 2
    twice = replace(
        world.collection,
        vectors=world.rng.normal(size=(IMAGES, WIDTH))[half],
        evidence={"owner": pairs(np.arange(IMAGES), world.shown[half])},
        groups=half,
    )
    term = next(term for term in world.shown[:100].tolist() if (world.shown[half] == term).sum() == 2)
    model, examples = learn_rare_term(twice, term, Recipe())
    assert Scorer([model], reconciled=False).score(twice.vectors[examples]).probability.max() < 0.1


def test_unread_terms_make_an_unused_one_less_likely():
    world = World()
    unused = min(set(range(TERMS)).difference(world.shown.tolist()))
    among_many = replace(world.collection, terms=Terms(range(COLUMNS), unused=50_000))
    few, many = (learn_rare_term(own, unused, Recipe())[0].parts[0].bias for own in (world.collection, among_many))
    assert many < few - 3


def test_too_little_held_out_evidence_gives_no_model():
    world = World()
    little = replace(world.collection, evidence={"owner": pairs(np.arange(20), world.shown[:20])})
    assert learn_rare_term(little, int(world.shown[0]), Recipe()) is None


def test_a_word_that_titles_use_in_another_sense_is_no_evidence():
    world = World()
    study, other = np.unique(world.shown[:200])[np.isin(np.unique(world.shown[:200]), world.rare)][:2]
    titles = pairs(np.arange(260), np.r_[world.shown[:200], np.full(60, study)])
    titled = replace(world.collection, evidence=world.collection.evidence | {"caption": titles})
    left = with_implied(titled).evidence["caption"]
    assert (left[:, [study]].nnz, left[:, [other]].nnz) == (0, titles[:, [other]].nnz)
    misled, borne_out = (learn_rare_term(titled, int(t), Recipe())[0].profile.text_shifts[0] for t in (study, other))
    assert borne_out > misled + 3


def test_a_name_is_read_with_its_broader_term():
    read = {"study": [1, 0], "rooms: study": [0, 1], "dog": [1, 1]}
    phrases = [phrase_in_place("study", "Rooms (interiors)"), phrase_in_place("dog", None)]
    assert name_vectors(lambda texts: np.array([read[text] for text in texts]), phrases).tolist() == [
        [0.5, 0.5],
        [1, 1],
    ]
