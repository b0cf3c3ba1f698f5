import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from tagrel_index.learning.one_tag.correction import recalibrated
from tagrel_index.learning.scorers.calibration import auc, average_precision, fit_sigmoid, platt
from tagrel_index.learning.scorers.fusion import coordinate_ascent, evidence_weights


@pytest.mark.parametrize("seed", range(5))
def test_ranking_measures_and_sigmoids_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.random(300) < 0.2, rng.random(300)
    scores = (rng.normal(size=300) + 2 * labels).round(1)
    assert auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))
    assert average_precision(scores, labels) == pytest.approx(average_precision_score(labels, scores))
    reference = LogisticRegression(C=1000, tol=1e-8).fit(scores[:, None], labels, weights)
    assert fit_sigmoid(scores, labels * 1.0, weights) == pytest.approx(
        (reference.coef_[0, 0], *reference.intercept_), 1e-3
    )


def test_platt_reaches_its_targets_on_separated_scores():
    scores = np.array([1.0] * 3 + [-1.0] * 8)
    assert platt(scores, scores > 0)(np.array([1.0, -1.0])) == pytest.approx([4 / 5, 1 / 10], abs=1e-3)


def test_a_sigmoid_never_reverses_the_order():
    scores = np.arange(10.0)
    assert platt(scores, scores < 3).slope > 0


def test_one_judgment_moves_the_probability_a_little_and_many_overrule_it():
    top = np.array([2.2])  # a probability of 0.9
    assert 0.85 < recalibrated(top, np.array([False]))(top)[0] < 0.899
    assert recalibrated(top.repeat(100), np.zeros(100, dtype=bool))(top)[0] < 0.2


@pytest.mark.parametrize("weigh", [coordinate_ascent, evidence_weights])
def test_fusion_joins_good_sources_and_drops_noise(weigh):
    rng = np.random.default_rng(0)
    labels = rng.random(4000) < 0.2
    scores = rng.normal(size=(3, 4000)) + np.outer([2, 1, 0], labels)
    weights = weigh(scores, labels)
    assert weights.sum() == pytest.approx(1)
    assert weights == pytest.approx([2 / 3, 1 / 3, 0], abs=0.1)
