"""Learning fields, and learning how a collection was tagged. All collections here are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tagrel_index import Collection, Recipe, Scorer, Tagging, estimate_tagging, learn_tag
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.learning.fields import softmax, softmax_weights
from tagrel_index.learning.noise.label_noise import RATES, from_evidence
from tagrel_index.learning.recipe import SUSPECT_BELOW
from tagrel_index.learning.scorers.discriminant import Discriminant

WIDTH = 24


def pictures(truth, rng, noise):
    """Each subject has an axis of its own, and the last axis is what the whole collection has in common."""
    signal = np.pad(truth, ((0, 0), (0, WIDTH - truth.shape[1]))) + np.eye(WIDTH)[-1]
    return (signal + rng.normal(scale=noise, size=signal.shape)).astype(np.float32)


def collection_of(vectors, written, is_field=False):
    tags = [f"tag{column}" for column in range(written.shape[1])]
    fields = {"kind": list(range(len(tags)))} if is_field else {}
    return Collection(vectors, tags, {"owner": sparse.csc_array(written * 1.0)}, fields=fields)


def catalogue(images, written, wrong=0.0, noise=0.3, values=4, seed=0):
    """A field, of which `written` of the images are given a value, and `wrong` of those a wrong one."""
    rng, true = np.random.default_rng(seed), np.arange(images) % values
    given = np.eye(values)[(true + (rng.random(images) < wrong) * rng.integers(1, values, images)) % values] * (
        rng.random((images, 1)) < written
    )
    return collection_of(pictures(np.eye(values)[true], rng, noise), given, is_field=True), true


def learn_all(collection):
    return [learn_tag(collection, tag, Recipe()) for tag in range(len(collection.tags))]


def probabilities(learned, vectors):
    return Scorer([tag.model for tag in learned]).score(vectors).probability


def test_the_discriminant_agrees_with_scikit_learn_on_many_images():
    collection, true = catalogue(6000, 1, noise=0.6)
    folds = np.array_split(np.arange(len(true)), 5)
    weights, biases, _ = Discriminant(collection.derived(principal_kernel), folds).fit(np.eye(4)[true], np.ones(4))
    expected = LinearDiscriminantAnalysis().fit(collection.vectors, true).decision_function(collection.vectors)
    logits = collection.vectors @ weights + biases
    assert logits - logits[:, :1] == pytest.approx(expected - expected[:, :1], abs=0.15)


def test_the_weighing_follows_the_gradient_of_its_own_loss(monkeypatch):
    errors, minimize = [], softmax_weights.minimize

    def checked(loss, start, **options):
        point = start + np.random.default_rng(0).normal(scale=0.2, size=len(start))
        gradient = loss(point)[1]
        errors.append(
            np.abs(approx_fprime(point, lambda x: loss(x)[0], 2e-3) - gradient).max() / np.abs(gradient).max()
        )
        return minimize(loss, start, **options)

    monkeypatch.setattr(softmax_weights, "minimize", checked)
    estimate_tagging(catalogue(200, 0.7, 0.1)[0], "kind")
    assert len(errors) == 2
    assert max(errors) < 0.02


@pytest.mark.parametrize(("written", "wrong"), [(1, 0), (0.8, 0.1), (0.3, 0.05), (0.6, 0.25)])
def test_a_fields_rates_are_recovered_and_its_probabilities_are_honest(written, wrong):
    collection, _ = catalogue(2000, written, wrong, noise=0.35)
    tagging = estimate_tagging(collection, "kind")
    assert (tagging.written, tagging.wrong) == pytest.approx((written * (1 - wrong), wrong), abs=0.06)
    fresh, true = catalogue(2000, 1, noise=0.35, seed=1)
    said = probabilities(learn_all(collection), fresh.vectors)
    assert (said.sum(axis=1) <= 1 + 1e-5).all()
    assert said.max(axis=1).mean() == pytest.approx((said.argmax(axis=1) == true).mean(), abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_field_that_is_mostly_left_blank_is_filled_in(seed):
    collection, true = catalogue(120, 0.3, noise=0.12, values=3, seed=seed)
    said = probabilities(learn_all(collection), collection.vectors)
    assert (said[np.arange(len(true)), true] > 0.5).mean() > 0.9


@pytest.mark.filterwarnings("error")
def test_a_handful_of_values_in_a_large_collection_makes_nobody_sure():
    vectors = pictures(np.zeros((3000, 2)), np.random.default_rng(0), noise=0.3)  # they say nothing of the field
    written = np.zeros((len(vectors), 2))
    written[:20, 0] = written[20:25, 1] = 1
    said = probabilities(learn_all(collection_of(vectors, written, is_field=True)), vectors)
    assert (said.max(axis=1) > 0.95).mean() < 0.01


def test_a_foreign_picture_gets_no_value():
    collection, _ = catalogue(400, 0.8, noise=0.1)
    foreign = np.random.default_rng(1).normal(scale=0.1, size=(50, WIDTH)) + np.eye(WIDTH)[10]
    assert probabilities(learn_all(collection), foreign.astype(np.float32)).max() < 0.3


def test_a_suspect_value_comes_with_the_true_one():
    collection, true = catalogue(600, 0.8, 0.1, noise=0.2)
    right = []
    for tag in learn_all(collection):
        suspect = tag.held_out_labels & (tag.held_out_probabilities < SUSPECT_BELOW)
        right += list(tag.held_out_corrections[suspect] == true[tag.held_out_rows[suspect]])
    assert len(right) > 35
    assert np.mean(right) > 0.95


@pytest.mark.parametrize(("rate", "slips"), [(0.95, 0), (0.7, 0.02), (0.3, 0.005)])
def test_the_rates_of_free_tags_are_recovered(rate, slips):
    rng = np.random.default_rng(0)
    truth = rng.random((2000, 8)) < 0.2
    written = rng.random(truth.shape) < np.where(truth, rate, slips)
    tagging = estimate_tagging(collection_of(pictures(truth, rng, 0.25), written))
    assert (tagging.written, tagging.wrong) == pytest.approx((rate, 1 - truth[written].mean()), abs=0.06)
    assert not tagging.selective


@pytest.mark.parametrize("seed", range(3))
def test_one_blatant_slip_in_a_small_clean_collection_is_a_suspect(seed):
    rng, truth = np.random.default_rng(seed), np.eye(4)[np.arange(120) % 4]
    written = truth * (np.arange(120) < 80)[:, None]
    written[101, 0] = 1
    tag = learn_tag(collection_of(pictures(truth, rng, 0.1), written), 0, Recipe())
    assert tag.held_out_rows[tag.held_out_labels & (tag.held_out_probabilities < SUSPECT_BELOW)].tolist() == [101]


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_tag_among_selective_owners_is_not_taken_for_true_of_most_images(seed):
    """Like a place name: it is on one photo in a hundred, and those look only a little different."""
    written = np.arange(12_000) < 120
    scores = np.random.default_rng(seed).normal(size=len(written)) + 0.8 * written
    rates = np.exp(-((RATES + 2.5) ** 2)) + 0.003  # an estimate leaves a little room for every rate
    tagging = Tagging(0.1, 0.2, selective=True, examples=5000, rates=list(rates / rates.sum()))
    probability = from_evidence(scores, written, np.ones(len(written)), tagging).probability(scores)
    assert (probability >= 0.5).mean() < 0.25


def test_a_collection_with_a_handful_of_tags_is_not_taken_for_thorough():
    truth = np.eye(4)[np.arange(2000) % 4]
    vectors = pictures(truth, np.random.default_rng(0), noise=0.3)
    few, most = (collection_of(vectors, truth * (np.arange(2000) < tagged)[:, None]) for tagged in (24, 1600))
    assert (estimate_tagging(few).thorough, estimate_tagging(most).thorough) == (False, True)


def test_what_the_pictures_do_not_tell_is_not_blamed_on_the_owners():
    rng = np.random.default_rng(0)
    truth = rng.random((2000, 12)) < 0.1
    # Each of the last eight tags is true of a third of the pictures of one kind, and nothing tells which third.
    kinds, truth = truth, truth & ((np.arange(12) < 4) | (rng.random(truth.shape) < 1 / 3))
    collection = collection_of(pictures(kinds, rng, 0.25), truth & (rng.random(truth.shape) < 0.8))
    assert estimate_tagging(collection).written == pytest.approx(0.8, abs=0.08)
    counts = probabilities(learn_all(collection), collection.vectors).sum(axis=0) / truth.sum(axis=0)
    assert counts == pytest.approx(1, abs=0.3)


def test_a_clear_tag_that_is_seldom_written_keeps_a_rate_of_its_own():
    rng = np.random.default_rng(0)
    truth = rng.random((3000, 8)) < 0.1
    collection = collection_of(pictures(truth, rng, 0.08), truth & (rng.random(truth.shape) < [0.25] + [0.9] * 7))
    said = probabilities([learn_tag(collection, 0, Recipe())], collection.vectors)
    assert said.sum() == pytest.approx(truth[:, 0].sum(), rel=0.2)


def test_captions_leave_the_estimate_of_the_owners_alone_and_can_clear_a_suspect():
    rng = np.random.default_rng(0)
    truth = rng.random((1000, 6)) < 0.15
    written, vectors = rng.random(truth.shape) < np.where(truth, 0.8, 0.02), pictures(truth, rng, 0.4)
    mentioned = truth & (rng.random(truth.shape) < 0.3)
    plain = collection_of(vectors, written)
    titled = replace(plain, evidence=plain.evidence | {"caption": sparse.csc_array(mentioned * 1.0)})
    assert estimate_tagging(titled) == estimate_tagging(plain)

    def doubt(collection):
        tag = learn_tag(collection, 0, Recipe())
        return (1 - tag.held_out_probabilities[(written & mentioned)[tag.held_out_rows, 0]]).mean()

    assert doubt(titled) < doubt(plain) / 4


def test_people_who_guess_from_the_picture_are_not_taken_to_be_right(monkeypatch):
    """Simulated: three in ten guess from a glance at the picture."""
    rng, true = np.random.default_rng(0), np.arange(1600) % 8
    looks = np.eye(8)[true] + rng.normal(0, 0.33, (len(true), 8))
    guessed = (looks + rng.normal(0, 1, looks.shape)).argmax(axis=1)
    given = np.where(rng.random(len(true)) < 0.3, guessed, true)
    collection = collection_of(pictures(looks, rng, 0.01), np.eye(8)[given], is_field=True)

    def missed():
        return abs(softmax.field_model_of(replace(collection), "kind", Recipe()).tagging.wrong - (given != true).mean())

    with_guesses = missed()
    monkeypatch.setattr("tagrel_index.learning.reports.GUESS_SHARE", 0)
    assert with_guesses < missed() - 0.01


def test_further_passes_doubt_more_of_a_crowds_mistakes(monkeypatch):
    rng, true = np.random.default_rng(0), np.arange(2000) % 8
    mistaken = np.where(rng.random(len(true)) < 0.5, true ^ 1, (true + rng.integers(1, 8, len(true))) % 8)
    given = np.where(rng.random(len(true)) < 0.4, mistaken, true)
    collection = collection_of(pictures(np.eye(8)[true], rng, 0.35), np.eye(8)[given], is_field=True)

    def doubted():
        model = softmax.field_model_of(replace(collection), "kind", Recipe())
        rows = np.flatnonzero(given != true)
        return (model.posterior.probabilities(rows)[np.arange(len(rows)), given[rows]] < SUSPECT_BELOW).mean()

    with_further_passes = doubted()
    monkeypatch.setattr(softmax, "_MOST_PASSES", 2)
    assert with_further_passes > doubted() + 0.02
