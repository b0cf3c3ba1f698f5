"""Simulated pictures that half tell their tags, and simulated texts that are right or unrelated."""

import numpy as np
import pytest
from scipy import sparse

from tagrel_index import Collection, Recipe, Scorer, TagModel, learn_tag

TAGS = ["colour:red", "colour:green", "colour:blue"]


def learned(text_is_right, fields, images=450):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=images)
    vectors = np.eye(8)[truth] + rng.normal(scale=0.55, size=(images, 8))
    said = np.where(rng.random(images) < text_is_right, truth, rng.integers(3, size=images))
    written = np.eye(3)[truth] * (rng.random((images, 1)) < 0.7)
    evidence = {"owner": sparse.csc_array(written), "caption": sparse.csc_array(np.eye(3)[said])}
    collection = Collection(vectors, TAGS, evidence, fields=fields)
    return [TagModel.from_bytes(learn_tag(collection, tag, Recipe()).model.to_bytes()) for tag in range(3)]


@pytest.mark.parametrize("fields", [{"colour": [0, 1, 2]}, {}])
def test_a_text_counts_as_far_as_texts_have_been_right(fields):
    reddish = np.array([[0.7, 0.3, 0.3, 0, 0, 0, 0, 0]] * 2)
    says_blue_or_nothing = np.array([[-1, -1, 1], [0, 0, 0]])
    trusting, doubting = (Scorer(learned(share, fields)) for share in (0.97, 0))

    with_text, without = trusting.score(reddish, says_blue_or_nothing).probability
    assert (with_text.argmax(), without.argmax()) == (2, 0)
    assert with_text[2] > 0.8
    np.testing.assert_array_equal(without, trusting.score(reddish).probability[1])

    with_text, without = doubting.score(reddish, says_blue_or_nothing).probability
    np.testing.assert_allclose(with_text, without, atol=0.15)
