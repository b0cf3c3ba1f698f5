import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, label_ranking_average_precision_score

from tagrel_index.evaluation import metrics


def case(seed, images=60):
    random = np.random.default_rng(seed)
    truth = (random.random((images, 5)) < 0.3).astype(np.int8)
    return (truth + random.normal(size=truth.shape)).round(1), truth  # rounded, so that there are ties


@pytest.mark.parametrize("seed", range(5))
def test_each_resample_agrees_with_scikit_learn_on_the_images_drawn(seed):
    scores, truth = case(seed)
    draws = metrics.resample(len(truth), resamples=2, seed=seed)
    for number, counts in enumerate(draws.astype(int)):
        s, t = scores.repeat(counts, axis=0), truth.repeat(counts, axis=0)
        found = metrics.concept_f1(scores > 1, truth, draws)[number]
        assert found == pytest.approx(f1_score(t, s > 1, average=None, zero_division=0))
        found = metrics.mf_samples(scores > 1, truth, draws)[number]
        assert found == pytest.approx(f1_score(t, s > 1, average="samples", zero_division=0))
        found = metrics.map_samples(scores, truth, draws)[number]
        assert found == pytest.approx(label_ranking_average_precision_score(t[t.any(axis=1)], s[t.any(axis=1)]))


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_scikit_learns_and_in_a_resample_no_image_meets_its_own_copies(seed):
    scores, truth = case(seed)
    draws = metrics.resample(len(truth), resamples=1, seed=seed)
    whole, resampled = metrics.concept_average_precisions(scores, truth, draws)
    assert whole == pytest.approx(average_precision_score(truth, scores, average=None))

    drawn = np.arange(len(truth)).repeat(draws[1].astype(int))
    for found, s, t in zip(resampled, scores.T, truth.T, strict=True):
        above = [drawn[(s[drawn] >= s[image]) & (drawn != image)] for image in drawn if t[image]]
        assert found == pytest.approx(np.mean([(t[others].sum() + 1) / (len(others) + 1) for others in above]))


def test_the_map_of_many_rare_concepts_lies_inside_its_interval():
    random = np.random.default_rng(0)
    truth = (random.random((850, 128)) < 0.015).astype(np.int8)
    scores = random.normal(size=truth.shape) + 2 * truth
    precisions = metrics.concept_average_precisions(scores, truth, metrics.resample(len(truth), 100))
    found = metrics.estimate(metrics.mean_of_defined(precisions))
    assert 0.2 < (found["value"] - found["low"]) / (found["high"] - found["low"]) < 0.8


def test_unknown_pairs_count_for_nothing():
    truth = np.array([[1, -1], [-1, -1], [0, -1], [1, -1]])
    scores, once = np.array([[4.0, 4], [3, 3], [2, 2], [1, 1]]), np.ones((1, 4))
    assert metrics.mean_of_defined(metrics.concept_average_precisions(scores, truth, once)) == pytest.approx(5 / 6)
    assert metrics.mean_of_defined(metrics.concept_f1(scores > 2.5, truth, once)) == pytest.approx(2 / 3)
    assert metrics.mf_samples(scores > 2.5, truth, once) == pytest.approx(1 / 3)


def test_intervals_cover_the_population_value_about_as_often_as_they_claim():
    def mf_samples(seed, images, resamples):
        scores, truth = case(seed, images)
        return metrics.estimate(metrics.mf_samples(scores > 1, truth, metrics.resample(images, resamples)))

    population = mf_samples(1000, 200_000, 0)["value"]
    intervals = [mf_samples(seed, 150, 200) for seed in range(150)]
    assert 0.88 < np.mean([each["low"] <= population <= each["high"] for each in intervals]) < 0.995
