import numpy as np
import pytest
from sklearn.metrics import f1_score

from tagrel_index.annotation.selection import SELECTORS, expected_f_count, select
from tagrel_index.errors import InputError
from tagrel_index.learning.scorers.calibration import f_threshold
from tagrel_index.scoring.model import TagProfile
from tagrel_index.scoring.scorer import Scores


def chosen(rows, profiles=None, selector="expected-f", **options):
    values = np.array(rows, dtype=np.float32)
    profiles = profiles or [TagProfile(str(column)) for column in range(values.shape[1])]
    return [tags.tolist() for tags in select(Scores(values, values, values), profiles, selector, **options)]


def test_expected_f_of_a_worked_example():
    # The sum is 1.5, so k = 1, 2, 3 give 1.6 / 2.5, 2.8 / 3.5 and 3 / 4.5.
    assert expected_f_count(np.array([[0.8, 0.6, 0.1]])) == [2]


def test_the_number_of_tags_follows_the_image():
    assert chosen([[0.7, 0.9, 0.8], [0.9, 0.1, 0.1], [0.01, 0.02, 0.01]]) == [[1, 2, 0], [0], []]


def test_limits_apply():
    assert chosen([[0.7, 0.9, 0.8]], max_tags=1) == [[1]]
    assert chosen([[0.7, 0.9, 0.8]], min_probability=0.75) == [[1, 2]]
    assert chosen([[0.01, 0.03, 0.02]], selector="top-k", top_k=2) == [[1, 2]]


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_gated_tag_is_never_chosen(selector):
    assert chosen([[0.99, 0.9]], [TagProfile("canon", visual=False), TagProfile("dog")], selector) == [[1]]
    assert chosen([[0.99]], [TagProfile("canon", visual=False)], selector) == [[]]
    assert chosen(np.empty((0, 2)), selector=selector) == []


def test_tags_with_like_names_are_both_given():
    assert chosen([[0.99, 0.98]], [TagProfile("glass"), TagProfile("glasses")]) == [[0, 1]]


def test_the_default_selector_uses_a_judged_tags_threshold():
    assert chosen([[0.8, 0.9]], [TagProfile("a", threshold=0.85), TagProfile("b")]) == [[1]]


JUDGED = [TagProfile("sea", threshold=0.5, related={"boat": 0.5}), TagProfile("cat", threshold=0.5)]


@pytest.mark.parametrize("selector", ["adaptive-1", "adaptive-2", "adaptive-3"])
def test_novel_tags_take_the_share_that_judged_tags_took(selector):
    profiles = JUDGED + [TagProfile(name) for name in "abcd"]
    rows = [[0.9, 0.1, 0.4, 0.1, 0.3, 0.2], [0.1, 0.1, 0.4, 0.1, 0.3, 0.2]]
    assert chosen(rows, profiles, selector) == [[0, 2, 4], []]


@pytest.mark.parametrize(("selector", "support"), [("adaptive-1", 0.2), ("adaptive-2", 0.6), ("adaptive-3", 1.0)])
def test_an_accepted_tag_lifts_related_novel_tags(selector, support):
    rival = 0.3 + 0.2 * 0.5 * support / 0.8
    rows = [[0.6, 0, 0.3, rival - 0.005], [0.6, 0, 0.3, rival + 0.005]]
    assert chosen(rows, [*JUDGED, TagProfile("boat"), TagProfile("sofa")], selector) == [[0, 2], [0, 3]]


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_maximises_f(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(40).round(1)
    relevant = rng.random(40) < scores
    best = max(f1_score(relevant, scores >= value) for value in set(scores))
    assert f1_score(relevant, scores >= f_threshold(scores, relevant)) == pytest.approx(best)


def test_an_unknown_selector_is_refused():
    with pytest.raises(InputError, match="choose from expected-f"):
        chosen([[0.5]], selector="best")


@pytest.mark.parametrize("seed", range(5))
def test_the_default_selector_is_blind_to_pairs_below_the_least_probability(seed):
    rng = np.random.default_rng(seed)
    profiles = [
        TagProfile(
            str(column),
            visual=rng.random() < 0.9,
            threshold=rng.random() if rng.random() < 0.1 else None,
            thorough=rng.random() < 0.2,
            field=f"field{column % 2}" if column >= 30 else None,
        )
        for column in range(40)
    ]
    values = rng.random((300, 40)) ** 6
    others = np.where(values < 0.1, 0.099 * rng.random(values.shape), values)

    def given(probability, least):
        scores = Scores(probability, probability, probability**2 + probability / 4)
        return [tags.tolist() for tags in select(scores, profiles, min_probability=least)]

    assert given(values, 0.1) == given(others, 0.1) != given(others, 0)
