from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from benchmarks import mirflickr
from tagrel_index.annotation.selection import select
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.recipe import PRESETS, SUSPECT_BELOW, Recipe, ablation
from tagrel_index.learning.scorers.calibration import auc, average_precision
from tagrel_index.learning.training import NotLearnable, learn_tag
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.scorer import Scorer


class World:
    """Simulated images of ten subjects. Image i shows subject i % 10, and tag j names subject j."""

    def __init__(self, images=600, noise=1.0, width=32):
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.normal(size=(10, width))
        self.truth = np.arange(images)[:, None] % 10 == np.arange(10)
        self.vectors, self.unseen = self.truth @ self.centres + noise * self.rng.normal(size=(2, images, width))

    def tags(self, rate=0.5, wrong=0.0):
        return sparse.csc_array(self.rng.random(self.truth.shape) < np.where(self.truth, rate, wrong), dtype=float)

    def first(self, examples):
        return sparse.csc_array(self.truth & (np.arange(len(self.truth)) < 10 * examples)[:, None], dtype=float)

    def collection(self, judgments=None, names=None, fields=(), **evidence):
        """The tags are free, unless `fields` is None: they are then recognised as one field."""
        grid = Grid.fit(self.vectors, histograms=False)
        tags, fields = [f"tag{j}" for j in range(10)], None if fields is None else dict(fields)
        return Collection(self.vectors, tags, evidence, judgments, names=names, grid=grid, fields=fields)

    def names(self):
        """Names whose logit is about -4 on their own subject, and -13 on others."""
        return Names(self.centres / (self.centres**2).sum(axis=1, keepdims=True), 9.0, -13.0)

    def scores(self, collection, recipe=PRESETS["guarded"], tags=range(10)):
        return Scorer([learn_tag(collection, tag, recipe).model for tag in tags], collection.grid).score(self.unseen)

    def map(self, collection, recipe=PRESETS["guarded"], tags=range(10)):
        scores = self.scores(collection, recipe, tags).score
        return np.mean([average_precision(scores[:, j], self.truth[:, tag]) for j, tag in enumerate(tags)])


RECIPES = [*PRESETS.values(), Recipe(kernel="intersection"), Recipe(fusion="platt"), ablation(False, False, "linear")]


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_learns_from_three_sources_and_a_name(recipe):
    world = World()
    collection = world.collection(names=world.names(), owner=world.tags(), click=world.tags(), search=world.tags())
    assert world.map(collection, recipe, [0]) > 0.95
    assert (len(learn_tag(collection, 0, recipe).model.parts) > 1) == (recipe.fusion == "platt")


@pytest.mark.parametrize("recipe", RECIPES)
def test_held_out_scores_are_on_the_models_scale(recipe):
    world = World()
    collection = world.collection(names=world.names(), owner=world.tags(), click=world.tags())
    learned = learn_tag(collection, 0, recipe)
    live = Scorer([learned.model], collection.grid).score(world.vectors[learned.held_out_rows]).score[:, 0]
    assert np.abs(live - learned.held_out_scores).mean() < 0.3 * live.std()


def test_a_small_folder_with_eight_examples_is_annotated():
    world = World(200)
    models = [learn_tag(world.collection(owner=world.first(8)), tag, Recipe()).model for tag in range(10)]
    given = select(Scorer(models).score(world.unseen), [model.profile for model in models])
    assert np.mean([tags.tolist() == [row % 10] for row, tags in enumerate(given)]) > 0.9


@pytest.mark.parametrize("rate", [1, 0.3])
def test_probability_is_of_truth_whatever_share_owners_label(rate):
    world = World(2000, noise=1.5)
    scores = world.scores(world.collection(owner=world.tags(rate)))
    assert (scores.probability[world.truth] > 0.5).mean() > 0.85
    assert np.median(scores.probability[~world.truth]) < 0.1
    assert rate < 1 or scores.probability.mean() == pytest.approx(0.1, abs=0.01)
    assert scores.owner_chance.mean() == pytest.approx(0.1 * rate, abs=0.01)


@pytest.mark.parametrize("kernel", ["linear", "intersection"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1000)])
def test_the_vectors_units_do_not_matter(kernel, scale, offset):
    world = World()
    world.vectors, world.unseen = world.vectors * scale + offset, world.unseen * scale + offset
    assert world.map(world.collection(owner=world.tags()), Recipe(kernel=kernel), [0]) > 0.95


def test_wide_histograms_are_learned():
    world = World(100, width=16_000)
    world.vectors, world.unseen = (np.maximum(v - 1, 0) / 4000 for v in (world.vectors, world.unseen))
    collection = replace(world.collection(owner=world.first(8)), histograms=True, grid=Grid.fit(world.vectors, True))
    assert world.map(collection, PRESETS["paper2014"], [0]) > 0.95


def test_the_same_seed_gives_the_same_model():
    world = World()
    collection = world.collection(owner=world.tags())
    blobs = [learn_tag(replace(collection), 0, Recipe(seed=seed)).model.to_bytes() for seed in (0, 0)]
    assert blobs[0] == blobs[1]
    assert (world.scores(collection, Recipe(seed=1), [0]).score != world.scores(collection, tags=[0]).score).any()


def test_a_wrong_tag_does_not_vouch_for_itself():
    world = World(300, width=2000, noise=4)  # wide enough for a model to memorise any example
    owner = world.first(20).tolil()
    owner[[1, 2], 0] = 1
    learned = learn_tag(world.collection(owner=owner), 0, Recipe())
    assert learned.held_out_rows[
        learned.held_out_labels & (learned.held_out_probabilities < SUSPECT_BELOW)
    ].tolist() == [1, 2]


def test_a_tag_that_cannot_be_seen_is_gated():
    world = World()
    model = learn_tag(world.collection(owner=world.tags(0.1, 0.1)), 0, Recipe()).model
    assert not model.visual
    assert Scorer([model]).score(world.unseen).probability.mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("fusion", ["raw", "platt"])
def test_a_source_of_noise_cannot_spoil_a_good_one(fusion):
    world, recipe = World(1000, noise=2), Recipe(fusion=fusion)
    owner = world.tags(0.3)
    noisy = world.collection(owner=owner, click=world.tags(0.2, 0.2))
    assert world.map(noisy, recipe) > world.map(world.collection(owner=owner), recipe) - 0.01
    assert learn_tag(noisy, 0, recipe).model.visual


def test_judgments_alone_teach_a_tag():
    world = World()
    assert world.map(world.collection(judgments=world.first(6)), tags=[0]) > 0.9


def test_judgments_outrank_owner_tags():
    world = World()
    owner = sparse.lil_array(world.truth.shape)
    owner[:300, 0] = world.truth[:300, :2].any(axis=1)[:, None]
    judgments = sparse.lil_array(world.truth.shape)
    judgments[:300, 0] = world.truth[:300, [0]] * 1.0 - world.truth[:300, [1]]
    before = world.scores(world.collection(owner=owner), tags=[0]).probability[world.truth[:, 1]]
    after = world.scores(world.collection(judgments, owner=owner), tags=[0]).probability[world.truth[:, 1]]
    assert after.mean() < 0.1 < 0.7 < before.mean()
    assert learn_tag(world.collection(judgments, owner=owner), 0, Recipe()).model.profile.threshold is not None


def test_a_fully_judged_collection_needs_no_other_negatives():
    world = World(60)
    assert world.map(world.collection(sparse.csc_array(np.where(world.truth, 1, -1))), tags=[0]) > 0.9


@pytest.mark.parametrize(("images", "examples"), [(1, 0), (1, 1), (30, 0), (600, 0), (600, 1), (600, 3)])
def test_a_name_stands_in_for_examples(images, examples):
    world, tester = World(images), World()
    collection = world.collection(names=world.names(), owner=world.first(examples))
    assert learn_tag(collection, 0, Recipe()).model.name_only == (examples == 0)
    assert tester.map(collection, tags=[0]) > 0.85


def test_names_stay_cautious_in_a_folder_of_one_subject():
    world = World(300, noise=0.5)
    world.vectors = world.unseen = world.vectors[::10]
    probability = world.scores(world.collection(names=world.names())).probability
    assert probability[:, 0].min() > 0.5 > probability[:, 1:].max()


def test_a_meaningless_name_costs_nothing():
    world = World(1000, noise=2)
    collection = world.collection(owner=world.tags(0.3))
    nonsense = Names(world.rng.normal(size=world.centres.shape) / 32, 9.0, -13.0)
    assert world.map(replace(collection, names=nonsense)) > world.map(collection) - 0.01


def test_five_yeses_overrule_a_name_that_half_fits_them():
    world = World(1000)
    names = world.names()
    names.vectors[0] = 0.6 * names.vectors[0] + names.vectors[1]
    named = world.collection(names=names)
    assert world.map(named, tags=[0]) < 0.5
    assert world.map(replace(named, judgments=world.first(5)), tags=[0]) > 0.9


def test_examples_beyond_the_sample_do_not_inflate_the_share():
    world = World(2000)
    owner = world.tags(1)
    keep = (np.arange(2000) < 400) | world.truth[:, 0]
    collection = Collection(
        world.vectors[keep], ["a"], {"owner": owner[keep][:, [0]]}, sampled=np.flatnonzero(keep) < 400
    )
    assert world.scores(collection, tags=[0]).owner_chance.mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("carriers", "reason"), [(4, "4 examples, and needs 5"), (20, "every image has it")])
def test_the_reason_for_no_model_is_given(carriers, reason):
    owner = sparse.csc_array((np.arange(20) < carriers)[:, None] * 1.0)
    with pytest.raises(NotLearnable, match=reason):
        learn_tag(Collection(np.eye(20), ["a"], {"owner": owner}), 0, Recipe())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_tiny_collection_gives_a_finite_model_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    images, width = rng.choice([1, 2, 3, 6, 12, 30]), rng.choice([1, 3, 40])
    vectors = rng.normal(size=(images, width)) * rng.choice([0, 1, 1, 1])

    def matrix():
        return sparse.csc_array(rng.random((images, 2)) < rng.choice([0, 0.2, 0.7, 1]), dtype=float)

    collection = Collection(
        vectors,
        ["cat", "cats"],
        {source: matrix() for source in ("owner", "click", "search") if rng.random() < 0.6},
        matrix() - matrix() if rng.random() < 0.5 else None,
        rng.integers(-1, 4, images),
        names=Names(rng.normal(size=(2, width)), 10, -10) if rng.random() < 0.5 else None,
        grid=Grid.fit(vectors, False),
    )
    recipe = replace(RECIPES[seed % len(RECIPES)], min_examples=int(rng.choice([1, 5])), rounds=2)
    try:
        learned = learn_tag(collection, 0, recipe)
    except NotLearnable:
        return
    assert learned.model.to_bytes()
    assert np.isfinite(Scorer([learned.model], collection.grid).score(vectors).probability).all()
    assert set(collection.presence[:, [0]].indices) <= set(learned.held_out_rows)


def test_real_photos_are_ranked_well_from_their_owners_tags(shared_data):
    data = mirflickr.load(shared_data / "mirflickr", images=1500)
    models = [learn_tag(data.collection, tag, Recipe()).model for tag in data.columns]
    pairs = list(zip(Scorer(models).score(data.uploads.vectors).score.T, data.uploads.truth.T, strict=True))
    assert np.mean([average_precision(*pair) for pair in pairs]) > 0.73
    assert min(auc(*pair) for pair in pairs) > 0.75  # tree, which owners seldom write; the next is 0.83
