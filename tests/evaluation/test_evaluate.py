import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from tagrel_index.errors import InputError
from tagrel_index.evaluation.baselines import FROM_PIXELS, FROM_TAGS, random_walk
from tagrel_index.evaluation.evaluate import Trial, evaluate
from tagrel_index.evaluation.report import html_report, tables
from tagrel_index.evaluation.retraining import with_development_set
from tagrel_index.evidence.collection import Collection, owner_evidence
from tagrel_index.evidence.neighbours import find_neighbours
from tagrel_index.learning.recipe import PRESETS
from tagrel_index.scoring.model import TagProfile, logistic
from tagrel_index.scoring.scorer import Scores

TAGS = ["cat", "dog", "<b>犬</b>", "fox"]


def make_trial(images=400, tested=120, signal=1.0, tag_lists=None):
    """Simulated: each true tag moves the vector along its own axis, and owners miss some tags and invent others."""
    random = np.random.default_rng(0)
    truth = random.random((images, len(TAGS))) < 0.2
    vectors = random.normal(size=(images, 12)) * 0.3 + signal * truth @ np.eye(len(TAGS), 12)
    written = random.random(truth.shape) < np.where(truth, 0.7, 0.08)
    tag_lists = tag_lists or [[TAGS[tag] for tag in random.permutation(np.flatnonzero(row))] for row in written]
    collection = Collection(vectors, TAGS, {"owner": owner_evidence(tag_lists, TAGS)})
    collection = replace(collection, neighbours=find_neighbours(collection.vectors))
    rows = np.arange(images - tested, images)
    score = collection.vectors[rows, : len(TAGS)]
    scores = Scores(score, logistic(8 * score - 5), logistic(8 * score - 6))
    profiles = [TagProfile(tag) for tag in TAGS]
    given = {"scores": scores, "profiles": profiles, "collection": collection, "rows": rows}
    return Trial(concepts=TAGS, truth=truth[rows].astype(np.int8), recipe=PRESETS["guarded"], **given)


@pytest.fixture(scope="module")
def result():
    return json.loads(json.dumps(evaluate(make_trial(), baselines=True, ablation=True), allow_nan=False))


def test_the_2013_protocol_ranks_only_the_images_that_carry_the_tag(result):
    trial = make_trial()
    pairs = zip(trial.truth.T, trial.scores.score.T, trial.tagged.T, strict=True)
    expected = np.mean([average_precision_score(truth[tagged], score[tagged]) for truth, score, tagged in pairs])
    assert result["map_tagged"] == pytest.approx(expected)
    assert result["map"] == pytest.approx(average_precision_score(trial.truth, trial.scores.score))
    assert result["intervals"]["map"][0] < result["map"] < result["intervals"]["map"][1]


def test_every_method_measures_a_file_by_its_best_part():
    pages = make_trial(images=120, tested=60)
    wholes = np.r_[np.arange(40) // 2, np.arange(20, 40)]  # 20 files of two pages, and 20 photos
    truth, score = (
        np.array([values[wholes == whole].max(axis=0) for whole in range(40)])
        for values in (pages.truth, pages.scores.score)
    )
    files = replace(pages, truth=truth[wholes], wholes=wholes)
    result = evaluate(files, baselines=True)
    assert (result["images"], result["map"]) == (40, pytest.approx(average_precision_score(truth, score)))
    assert result["baselines"][0]["map"]["value"] == pytest.approx(truth.mean())
    judged, lent = with_development_set(files)
    assert (lent[:40].sum(), lent.sum(), len(judged.pooled_truth)) == (0, 6, 34)


def test_every_method_that_sees_the_picture_beats_chance(result):
    rows = {row["method"]: row for row in result["baselines"]}
    assert list(rows) == ["chance", *FROM_TAGS, *FROM_PIXELS, "live models"]
    assert rows["chance"]["map"]["value"] == pytest.approx(make_trial().truth.mean())
    assert rows["chance"]["gain"]["map"]["high"] < 0
    assert rows["tag position"]["map"] is None
    for row in [*(rows[name] for name in FROM_PIXELS), *result["ablation"]]:
        assert row["map"]["low"] > rows["chance"]["map"]["high"]


def test_the_eight_runs_borrow_judgments_and_say_so(result):
    assert [row["run"] for row in result["runs"]] == list(range(1, 9))
    assert len({row["map_samples"]["value"] for row in result["runs"][:4]}) == 1
    assert all(row["gain"]["mf_concepts"]["value"] > 0 for row in result["runs"] if row["selector"] != "top-k")
    assert "truth of 40 images" in result["warnings"][0]


def test_borrowed_judgments_are_not_on_tested_images_or_novel_concepts():
    trial, _ = with_development_set(make_trial())
    assert trial.collection.judgments[trial.rows].nnz == 0
    assert [len(trial.collection.judged(tag)[0]) for tag in trial.columns] == [40, 0, 40, 0]


@pytest.mark.parametrize(("tested", "count"), [(120, 1), (400, 3)])
def test_each_image_is_tested_once_by_models_that_never_saw_it(tested, count):
    trial = make_trial(tested=tested)
    assert len(trial.splits) == count
    assert sorted(np.concatenate([split.tested for split in trial.splits])) == list(range(tested))
    for split in trial.splits:
        training = split.training
        assert not np.isin(split.vectors[:, 0], training.vectors[:, 0]).any()
        np.testing.assert_array_equal(training.neighbours[:, 0], find_neighbours(training.vectors)[:, 0])


@pytest.mark.parametrize("name", FROM_PIXELS)
def test_no_baseline_learns_an_images_own_tag_by_heart(name):
    trial = make_trial(tested=400, signal=0)
    assert average_precision_score(trial.tagged, FROM_PIXELS[name](trial)) < trial.tagged.mean() + 0.06


def test_tag_position_follows_the_order_written():
    trial = make_trial(images=40, tested=2, tag_lists=[["dog"], ["fox", "cat", "dog"]] * 20)
    np.testing.assert_allclose(FROM_TAGS["tag position"](trial), [[0, 1, 0, 0], [2 / 3, 1 / 3, 0, 1]])


def test_tag_ranking_puts_a_true_tag_before_a_false_one():
    trial = make_trial(tested=400, signal=2)
    scores = FROM_TAGS["tag ranking"](trial)
    right, wrong = trial.tagged & (trial.truth == 1), trial.tagged & (trial.truth == 0)
    one_of_each = (right.sum(axis=1) == 1) & (wrong.sum(axis=1) == 1)
    assert np.mean(scores[one_of_each][right[one_of_each]] > scores[one_of_each][wrong[one_of_each]]) > 0.9


def test_baselines_train_on_a_collection_that_has_items_or_copies():
    trial = make_trial()
    trial = replace(trial, collection=replace(trial.collection, groups=np.arange(400) // 2))
    assert FROM_PIXELS["linear SVM"](trial).std() > 0
    [split] = trial.splits
    assert split.training.groups.tolist() == [row // 2 for row in range(280)]


def test_the_random_walk_by_hand():
    np.testing.assert_allclose(random_walk(np.array([1.0, 0]), np.array([[1.0, 1], [0, 1]])), [2 / 3, 1 / 3])


@pytest.mark.parametrize(("images", "tested"), [(1, 1), (4, 4), (30, 1)])
def test_a_tiny_untagged_collection_is_reported_without_the_2013_protocol(images, tested):
    trial = make_trial(images, tested, tag_lists=[[]] * images)
    found = evaluate(replace(trial, truth=np.ones_like(trial.truth)), baselines=True, ablation=True)
    assert found["map_tagged"] is None
    assert "no false pair" in found["warnings"][0]
    assert "mAP, tagged" not in html_report(found)


def test_truth_with_nothing_true_is_an_error_and_overlap_a_warning():
    trial = make_trial()
    with pytest.raises(InputError, match="no true pair"):
        evaluate(replace(trial, truth=np.zeros_like(trial.truth)))
    assert evaluate(trial)["warnings"] == []
    assert "1,200 pairs" in evaluate(replace(trial, judged_overlap=1200))["warnings"][0]


def test_the_tables_are_rectangular_and_hold_the_figures(result):
    found = tables(result)
    assert [len(rows) for _, _, rows in found] == [6, 4, 9, 8, 8]
    assert all(len(row) == len(header) for _, header, rows in found for row in rows)
    assert found[0][2][0][1].startswith(f"{result['map']:.3f} (")


def test_the_page_stands_alone_and_keeps_tags_as_text(result):
    page = html_report(result)
    assert "&lt;b&gt;犬&lt;/b&gt;" in page
    assert page.count("<polyline") == 6
    assert not any(fetch in page for fetch in ("http", "src=", "href=", "<script"))
