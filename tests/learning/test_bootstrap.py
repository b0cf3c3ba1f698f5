import doctest

import numpy as np
import pytest
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from tagrel_index.learning.bootstrap import estimator
from tagrel_index.learning.bootstrap.ensemble import Examples, negative_bootstrap
from tagrel_index.learning.bootstrap.estimator import NegativeBootstrap
from tagrel_index.learning.bootstrap.kernels import IntersectionKernel, LinearKernel
from tagrel_index.learning.bootstrap.svm import solve
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.grid import Grid

RNG = np.random.default_rng(0)
LABELS = np.arange(600) < 30
VECTORS = (RNG.normal(size=(600, 20)) + LABELS[:, None] * 0.8).astype(np.float32)
HISTOGRAMS = RNG.dirichlet(np.ones(70), 600).astype(np.float32) + LABELS[:, None] * np.eye(70, dtype="f")[0] / 20


def test_libsvm_is_called_as_scikit_learn_calls_it():
    points, labels = VECTORS[:80], LABELS[:80]
    gram = points @ points.T
    coefficients, intercept = solve(gram, labels, 0.05)
    weights = np.where(labels, 1, labels.sum() / (~labels).sum())
    reference = SVC(C=0.05, kernel="precomputed").fit(gram, labels, sample_weight=weights)
    assert gram @ coefficients + intercept == pytest.approx(reference.decision_function(gram), abs=0.01)


def test_the_intersection_kernel_sums_minima():
    grid = Grid.fit(HISTOGRAMS, histograms=True)
    kernel = IntersectionKernel(HISTOGRAMS, grid)
    points = kernel.embed(np.arange(11))
    exact = np.minimum(HISTOGRAMS[:11, None], HISTOGRAMS[:11]).sum(axis=2) * grid.scale
    assert kernel.gram(points) == pytest.approx(exact, abs=1e-5)


def test_the_table_matches_the_exact_kernel_sum():
    model = NegativeBootstrap("intersection", C=1, histograms=True, random_state=0).fit(HISTOGRAMS, LABELS)
    unseen = np.random.default_rng(1).dirichlet(np.ones(70), 200) + np.linspace(0, 0.05, 200)[:, None] * np.eye(70)[0]
    gram = np.minimum(unseen[:, None], HISTOGRAMS).sum(axis=2) * model.grid_.scale
    exact = np.mean([gram[:, svm.rows] @ svm.coefficients + svm.intercept for svm in model.rounds_], axis=0)
    assert np.abs(model.decision_function(unseen) - exact).max() < 0.01 * np.ptp(exact)


def test_the_weight_vector_matches_the_exact_ensemble():
    model = NegativeBootstrap(random_state=0).fit(VECTORS, LABELS)
    centred = VECTORS - VECTORS.mean(axis=0)
    gram = centred @ centred.T / centred.var(axis=0).sum()
    exact = np.mean([gram[:, svm.rows] @ svm.coefficients + svm.intercept for svm in model.rounds_], axis=0)
    assert model.decision_function(VECTORS) == pytest.approx(exact, abs=1e-4)


def test_later_rounds_take_the_hardest_negatives():
    model = NegativeBootstrap(hard_share=1, skip_share=0, rounds=2, random_state=0).fit(VECTORS, LABELS)
    first, second = (svm.rows[~LABELS[svm.rows]] for svm in model.rounds_)
    assert len(first) == len(second) == 30
    assert VECTORS[second].mean() > VECTORS[first].mean() + 0.2


def test_hard_negatives_come_only_from_the_hard_pool():
    examples = Examples(np.arange(30), np.arange(30, 600), np.arange(300, 600))
    rounds = negative_bootstrap(LinearKernel(VECTORS), examples, Recipe(hard_share=1), np.random.default_rng(0)).rounds
    assert rounds[0].rows[30:].min() < 300 <= min(svm.rows[30:].min() for svm in rounds[1:])


@pytest.mark.parametrize("kernel", ["linear", "intersection"])
def test_it_is_a_scikit_learn_estimator(kernel):
    check_estimator(NegativeBootstrap(kernel, rounds=3), on_skip=None)


def test_the_docstring_example_holds():
    assert doctest.testmod(estimator) == (0, 2)


@pytest.mark.parametrize("wrong", [{"kernel": "rbf"}, {"C": 0}, {"rounds": 0}, {"hard_share": 2}, {"skip_share": 1}])
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        NegativeBootstrap(**wrong).fit(HISTOGRAMS, LABELS)
