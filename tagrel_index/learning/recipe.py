"""The choices that make a training, and the presets that fix them."""

from dataclasses import dataclass, replace
from typing import Literal

SUSPECT_BELOW = 0.25
"""An owner tag is suspect when its cross-fitted probability is below this."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a tag is learned. The defaults are the `guarded` preset; docs/learning.md compares the presets."""

    kernel: Literal["linear", "intersection"] = "linear"
    fusion: Literal["raw", "platt"] = "raw"
    seed: int = 0
    min_examples: int = 5
    exact_search: bool = False

    positives: Literal["combsum", "semantic", "random"] = "combsum"
    max_positives: int = 500
    positive_share: float = 1.0
    borrow: bool = True

    whiten: bool = True
    rounds: int = 10
    cost: float = 0.5
    hard_share: float = 0.25
    skip_share: float = 0.1
    negatives_per_positive: float = 1.5
    min_negatives: int = 50
    guard: bool = True

    use_names: bool = True
    correct: bool = True
    adapt: bool = True
    folds: int = 3
    gate: float = 0.7


_PUBLISHED = Recipe(
    kernel="intersection",
    borrow=False,
    whiten=False,
    cost=1.0,
    hard_share=1.0,
    skip_share=0.01,
    negatives_per_positive=1.0,
    min_negatives=0,
    guard=False,
    use_names=False,
    correct=False,
    adapt=False,
)

PRESETS: dict[str, Recipe] = {
    "guarded": Recipe(),
    "paper2013": _PUBLISHED,
    "paper2014": replace(_PUBLISHED, positives="semantic", max_positives=1000, exact_search=True),
}


def ablation(
    relevant_positives: bool,
    relevant_negatives: bool,
    kernel: Literal["linear", "intersection"],
    base: Recipe = PRESETS["paper2013"],
) -> Recipe:
    """One row of Table 2 in Li and Snoek (2013).

    The paper keeps 500 of many thousands of tagged images. Most tags of a smaller collection have fewer than 500, so
    both arms keep half of them: otherwise relevant and random positives would be the same images.
    """
    return replace(
        base,
        kernel=kernel,
        positives="combsum" if relevant_positives else "random",
        positive_share=0.5,
        hard_share=1.0 if relevant_negatives else 0.0,
    )
