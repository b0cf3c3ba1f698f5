from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
from scipy import sparse

from tagrel_index.errors import InputError
from tagrel_index.evidence.collection import Collection, owner_evidence
from tagrel_index.evidence.names import scene_vectors
from tagrel_index.evidence.semantic import Context, Lexicon, semantic_field
from tagrel_index.evidence.voting import neighbour_votes
from tagrel_index.evidence.wordnet import load_wordnet
from tagrel_index.learning.bootstrap.positives import comb_sum, relevant_positives
from tagrel_index.learning.recipe import Recipe


def tagged(lines, vectors=None, **fields):
    lists = [line.split() for line in lines]
    tags = list(dict.fromkeys(" ".join(lines).split()))
    vectors = np.zeros((len(lists), 2)) if vectors is None else vectors
    return Collection(vectors, tags, {"owner": owner_evidence(lists, tags)}, **fields)


@pytest.fixture
def wordnet():
    return load_wordnet() or pytest.skip("WordNet is not installed")


PETS = ["dog grass", "dog grass", "dog cat", "dog", "grass", "sky", "sky", "sky"]
GRASS = (log(4) - log(2)) / (log(8) - log(3))
CAT = (log(4) - log(1)) / (log(8) - log(1))
RHO = (GRASS + CAT) / 2


def test_context_similarity_of_a_worked_example():
    assert Context(tagged(PETS)).similarity(0) == pytest.approx([1, exp(-GRASS / RHO), exp(-CAT / RHO), 0])


def test_the_semantic_field_is_a_mean_that_includes_the_tag():
    assert semantic_field(tagged(PETS), 0, np.array([0, 3])) == pytest.approx([(1 + exp(-GRASS / RHO)) / 2, 1])


def test_the_semantic_field_averages_in_wordnet(wordnet):
    cat = (exp(-CAT / RHO) + 6 / 7) / 2
    assert semantic_field(tagged(PETS, wordnet=wordnet), 0, np.array([2])) == pytest.approx([(1 + cat) / 2])


@pytest.mark.parametrize("pair", [("dog", "cat"), ("car", "boat"), ("sky", "river"), ("horse", "tree")])
def test_wu_palmer_agrees_with_nltk(wordnet, pair):
    first, second = (wordnet.senses(word)[0] for word in pair)
    assert wordnet.similarity(*pair) == pytest.approx(first.wup_similarity(second))


def test_relatives_are_synonyms_plurals_and_kinds(wordnet):
    collection = tagged(["car cars automobile taxi vehicle c c++"], wordnet=wordnet)
    assert Lexicon(collection).relatives(0) == [1, 2, 3]
    assert Lexicon(collection).relatives(5) == []
    assert Lexicon(tagged(["dog poodle animal"], wordnet=wordnet)).relatives(0) == [1]


def test_a_word_that_can_mean_another_lends_it_no_examples(wordnet):
    lexicon = Lexicon(tagged(["bicycle bike"], wordnet=wordnet))  # a bike is first of all a motorcycle
    assert lexicon.relatives(0) == []


def test_each_other_owner_votes_once():
    neighbours = np.full((9, 5), -1)
    neighbours[0] = [1, 2, 3, 4, 5]
    collection = tagged(["a"] * 9, neighbours=neighbours, owners=np.array([7, 7, 8, 8, -1, -1, 1, 2, 3]))
    # Rows 2, 4 and 5 may vote, and two of them have the tag, as do 5 of the 9 images.
    assert neighbour_votes(collection, np.arange(5))[0] == pytest.approx(2 - 3 * 5 / 9)


def test_one_photographers_library_still_votes():
    collection = tagged(["a"] * 4, neighbours=np.array([[1], [0], [3], [2]]), owners=np.zeros(4, dtype=int))
    assert neighbour_votes(collection, np.array([0, 1])).tolist() == [0.5, 0.5, -0.5, -0.5]


def test_comb_sum_adds_normalised_ranks():
    assert comb_sum(np.array([9, 5, 1, 0]), np.array([1, 1, 7, 0])) == pytest.approx([1.125, 0.875, 1, 0])


def test_relevant_positives_leave_out_the_wrongly_tagged():
    vectors = np.random.default_rng(0).normal(size=(100, 4)) + 9 * (np.arange(100) < 20)[:, None]
    collection = tagged(["dog pet"] * 20 + ["dog city"] * 4 + ["city"] * 76, vectors)
    chosen = relevant_positives(collection, "owner", 0, Recipe(max_positives=20), np.random.default_rng(0))
    assert sorted(chosen) == list(range(20))


def test_an_owners_batch_is_one_voice():
    collection = tagged(["dog trip"] * 20 + ["dog"] * 12 + ["city"] * 68, owners=np.r_[[0] * 20, 1:81])
    chosen = relevant_positives(collection, "owner", 0, Recipe(), np.random.default_rng(0))
    assert ((chosen < 20).sum(), len(chosen)) == (1, 13)


def test_any_other_source_is_ranked_by_its_values():
    collection = replace(tagged(["a"] * 4), evidence={"sales": sparse.csc_array([[1], [0], [9], [4]])})
    recipe = Recipe(max_positives=2)
    assert relevant_positives(collection, "sales", 0, recipe, np.random.default_rng(0)).tolist() == [2, 3]


def test_evidence_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="click: expected a matrix of 3 images by 1 tags"):
        Collection(np.zeros((3, 2)), ["a"], {"click": sparse.csc_array((2, 1))})


def test_scene_vectors_take_away_what_the_phrases_share():
    def embed(texts):
        return np.array([["dog" in text, "cat" in text, 1] for text in texts], dtype=float)

    assert scene_vectors(embed, ["dog", "cat"]) == pytest.approx(np.array([[1, 0, 0.3], [0, 1, 0.3]]))


@pytest.mark.parametrize(
    ("text", "language", "read"),
    [
        ("pies", "pl", {"a photo with pies in it", "zdjęcie, na którym jest pies"}),
        ("dog", "pl", {"a photo with dog in it"}),  # what the service reads in place of the starter word
        ("boot", "de", {"a photo with boot in it", "ein foto mit boot"}),  # an English starter word, and a German one
        ("cane", "it", {"cane"}),
        ("σκύλος", "el", {"a photo with σκύλος in it"}),
    ],
)
def test_a_name_is_read_in_phrases_of_its_own_language(text, language, read):
    asked = []

    def embed(texts):
        asked.extend(texts)
        return np.ones((len(texts), 2))

    assert scene_vectors(embed, [text], language).shape == (1, 2)
    backgrounds = ("background", "w tle", "hintergrund")
    assert {said for said in asked if text in said and not any(word in said for word in backgrounds)} == read
