"""Negative Bootstrap as a scikit-learn classifier."""

from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tagrel_index.arrays import Floats
from tagrel_index.learning.bootstrap.ensemble import Examples, negative_bootstrap
from tagrel_index.learning.bootstrap.kernels import IntersectionKernel, Kernel, LinearKernel
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.grid import Grid


class NegativeBootstrap(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An ensemble of SVMs on all the positives and on bootstrapped negatives, compressed into one model.

    The method is that of Li and Snoek, "Classifying Tag Relevance with Relevant Positive and Negative Examples" (2013).
    For the published form, pass `C=1, hard_share=1, skip_share=0.01`.

    Parameters
    ----------
    kernel : "linear" or "intersection"
    C : LIBSVM's cost. The vectors are scaled first, so it does not depend on their units.
    rounds : the number of SVMs.
    hard_share : the share of each round's negatives that are the hardest candidates; the rest are random.
    skip_share : the share of candidates that are passed over as too hard, being likely unlabelled positives.
    histograms : whether the vectors are histograms, whose intersection is measured from 0.
    random_state : seeds the choice of negatives.

    Attributes
    ----------
    coef_ : a weight vector (d,), or for the intersection kernel a lookup table (d, 51) over `grid_`.
    intercept_ : float
    rounds_ : each SVM before compression, with rows that refer to the training set.

    Examples
    --------
    >>> model = NegativeBootstrap(random_state=0).fit([[0, 1], [0, 2], [1, 0], [2, 0]], [0, 0, 1, 1])
    >>> model.predict([[3, 0]])
    array([1])
    """

    def __init__(
        self,
        kernel: Literal["linear", "intersection"] = "linear",
        *,
        C: float = 0.3,
        rounds: int = 10,
        hard_share: float = 0.5,
        skip_share: float = 0.05,
        histograms: bool = False,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.rounds = rounds
        self.hard_share = hard_share
        self.skip_share = skip_share
        self.histograms = histograms
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from vectors X (n, d) and two labels y (n,). The greater label marks the positives."""
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            raise ValueError(f"Only binary classification is supported, but y has {len(self.classes_)} class(es).")
        self.grid_ = Grid.fit(X, self.histograms) if self.kernel == "intersection" else None
        kernel: Kernel = IntersectionKernel(X, self.grid_) if self.grid_ else LinearKernel(X)
        pool = np.flatnonzero(y == self.classes_[0])
        ensemble = negative_bootstrap(
            kernel,
            Examples(np.flatnonzero(y == self.classes_[1]), pool, pool),
            Recipe(
                rounds=self.rounds,
                cost=self.C,
                hard_share=self.hard_share,
                skip_share=self.skip_share,
                negatives_per_positive=1,
                min_negatives=0,
            ),
            np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1)),
        )
        part = kernel.export(ensemble.function, ensemble.bias)
        self.coef_, self.intercept_, self.rounds_ = part.values, part.bias, ensemble.rounds
        return self

    def _check_parameters(self) -> None:
        if self.kernel not in ("linear", "intersection"):
            raise ValueError(f"kernel must be 'linear' or 'intersection', not {self.kernel!r}")
        check_scalar(self.C, "C", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.rounds, "rounds", Integral, min_val=1)
        check_scalar(self.hard_share, "hard_share", Real, min_val=0, max_val=1)
        check_scalar(self.skip_share, "skip_share", Real, min_val=0, max_val=1, include_boundaries="left")
        check_scalar(self.histograms, "histograms", (bool, np.bool_))

    def decision_function(self, X: Any) -> Floats:
        """The ensemble's mean decision value (n,), at a cost that does not depend on its size."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        if self.grid_ is None:
            scores: Floats = np.einsum("ij,j->i", X, self.coef_, dtype=np.float64)
        else:
            scores = IntersectionKernel(X, self.grid_).score([self.coef_], np.arange(len(X)))[0]
        return scores + self.intercept_

    def predict(self, X: Any) -> Any:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
