import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from tagrel_index.evidence.collection import Collection
from tagrel_index.learning.one_tag.correction import offset_regression
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.scorer import Scorer

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(3000, 8)).astype(np.float32)
WRITTEN = (VECTORS[:, 0] > 0.5) & (RNG.random(3000) < 0.5)
TRUE = VECTORS[:, 0] + VECTORS[:, 1] > 0.7  # owners go by the first dimension alone


def judged(verdicts):
    judgments = np.zeros((3000, 1))
    judgments[: len(verdicts), 0] = np.where(verdicts, 1, -1)
    evidence = {"owner": sparse.csc_array(WRITTEN[:, None] * 1.0)}
    return Collection(VECTORS, ["sky"], evidence, sparse.csc_array(judgments), grid=Grid.fit(VECTORS, False))


def test_with_no_offset_it_is_scikit_learns_regression():
    reference = LogisticRegression(C=1, fit_intercept=False, tol=1e-8).fit(VECTORS[:80], TRUE[:80])
    weights = offset_regression(VECTORS[:80].astype(float), np.zeros(80), np.where(TRUE[:80], 40.0, -40.0))
    assert weights == pytest.approx(reference.coef_[0], abs=0.01)


def test_verdicts_that_the_offset_explains_leave_nothing_to_learn():
    sure = np.where(TRUE[:80], 20.0, -20.0)
    assert np.abs(offset_regression(VECTORS[:80], sure, sure)).max() < 1e-3


@pytest.mark.parametrize("choices", [{}, {"kernel": "intersection"}, {"fusion": "platt"}])
def test_sixty_judgments_outweigh_five_hundred_biased_tags(choices):
    collection = judged(TRUE[:60])
    models = [learn_tag(collection, 0, Recipe(correct=correct, **choices)).model for correct in (False, True)]
    before, after = (auc(scores[60:], TRUE[60:]) for scores in Scorer(models, collection.grid).score(VECTORS).score.T)
    assert after > before + 0.02
