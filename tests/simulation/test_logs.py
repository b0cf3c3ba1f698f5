from collections import Counter

import numpy as np

from tagrel_index.simulation.logs import simulate_clicks, simulate_searches

TRUTH = {f"{number}.jpg": {f"tag{number % 10}"} for number in range(2000)}


def precision(rows):
    return np.mean([any(tag in query for tag in TRUTH[image]) for image, query, *_ in rows])


def test_the_seed_decides_the_log():
    for simulate in (simulate_clicks, simulate_searches):
        assert simulate(TRUTH, seed=1) == simulate(dict(reversed(TRUTH.items())), seed=1) != simulate(TRUTH, seed=2)


def test_results_get_worse_down_the_page_and_are_chance_without_skill():
    rows = simulate_searches(TRUTH)
    assert {rank for _, _, rank, _ in rows} == set(range(1, 101))
    assert precision([row for row in rows if row[2] <= 10]) > 0.2 + precision([row for row in rows if row[2] > 90])
    assert 0.07 < precision(simulate_searches(TRUTH, skill={"random": 0})) < 0.13


def test_clicks_are_long_tailed_and_partly_wrong():
    rows = simulate_clicks(TRUTH)
    counts = sorted((clicks for *_, clicks in rows), reverse=True)
    assert Counter(counts).most_common(1)[0][0] == min(counts) == 1
    assert sum(counts[: len(counts) // 10]) > sum(counts) / 2
    assert 0.6 < precision(rows) < 0.9
