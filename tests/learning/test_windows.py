"""Learning from windows. The vectors are simulated: a thing is a direction that one window of a picture has."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

from tagrel_index import PRESETS, Collection, Names, Recipe, Scorer, learn_tag
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.scoring.windows import BITS, COUNT, WINDOWS, packed_boxes

WIDTH, IMAGES, KNOWN = 48, 500, 300
THING, COMPANION, STYLE = np.eye(WIDTH, dtype=np.float32)[:3]
AXES = np.random.default_rng(0).normal(size=(WIDTH, BITS)).astype(np.float32)
CELLS = np.array([(25 * x, 25 * y, 25 * x + 25, 25 * y + 25) for y, x in np.ndindex(10, 10)][:COUNT], np.uint8)


class World:
    """A fifth of the pictures have the thing in one window. Another fifth have a style, which only the vector shows."""

    def __init__(self):
        rng = np.random.default_rng(1)
        self.has_thing, self.has_style = rng.random((2, IMAGES)) < 0.2
        self.place = rng.integers(1, COUNT, size=IMAGES)
        parts = rng.normal(size=(IMAGES, COUNT, WIDTH)).astype(np.float32)
        parts[np.arange(IMAGES), self.place] += 9 * self.has_thing[:, None] * THING
        self.vectors = parts.mean(axis=1) + 0.5 * self.has_style[:, None] * STYLE
        self.windows = np.zeros(IMAGES, WINDOWS)
        self.windows["signs"], self.windows["boxes"] = np.packbits(parts @ AXES > 0, axis=-1), CELLS

    def collection(self, written, name=None, **more):
        names = None if name is None else Names(name[None], 100, -5, window_axes=AXES)
        evidence = {"owner": sparse.csc_array(written[:KNOWN, None] * 1.0)}
        return Collection(self.vectors[:KNOWN], ["tag"], evidence, names=names, windows=self.windows[:KNOWN], **more)

    def unseen(self, model):
        return Scorer([model]).score(self.vectors[KNOWN:], windows=self.windows[KNOWN:])

    def found(self, model):
        """The AUC for the thing, and the share of its boxes that are right."""
        scores, truth = self.unseen(model), self.has_thing[KNOWN:]
        right = scores.box == packed_boxes(self.windows[KNOWN:], self.place[KNOWN:, None])
        return auc(scores.score[:, 0], truth), right[truth].mean()


world = cache(World)


def test_a_small_thing_is_found_and_placed_from_tags_on_whole_images():
    collection = world().collection(world().has_thing)
    learned = learn_tag(collection, 0, Recipe())
    whole = learn_tag(replace(collection, windows=None), 0, Recipe())
    assert world().found(whole.model)[0] < 0.85
    assert min(world().found(learned.model)) > 0.95


def test_a_name_alone_finds_it_and_a_misleading_name_gives_way_to_the_examples():
    by_name = learn_tag(world().collection(np.zeros(IMAGES, bool), THING), 0, Recipe()).model
    assert min(world().found(by_name)) > 0.95
    assert by_name.source_weights.keys() == {"name"}
    misled = learn_tag(world().collection(world().has_thing, COMPANION), 0, Recipe()).model
    assert min(world().found(misled)) > 0.9


def test_a_tag_of_the_whole_picture_does_without_windows():
    model = learn_tag(world().collection(world().has_style), 0, Recipe()).model
    assert not model.has_windows
    assert auc(world().unseen(model).score[:, 0], world().has_style[KNOWN:]) > 0.98


def test_tags_given_at_random_do_not_look_learned():
    written = np.random.default_rng(2).random(IMAGES) < 0.2
    model = learn_tag(world().collection(written), 0, Recipe()).model
    assert model.quality < 0.62
    assert not model.visual


def test_five_boxes_teach_more_than_five_ticks():
    rows = np.flatnonzero(world().has_thing)[:5]
    judgments = sparse.csc_array((np.ones(5), (rows, np.zeros(5))), shape=(KNOWN, 1))
    ticked = world().collection(np.zeros(IMAGES, bool), judgments=judgments)
    drawn = replace(ticked, boxes={0: {int(row): CELLS[world().place[row]] / 255 for row in rows}})
    by_ticks, by_boxes = (world().found(learn_tag(own, 0, Recipe()).model)[0] for own in (ticked, drawn))
    assert by_ticks < 0.85 < 0.95 < by_boxes


def test_the_published_presets_do_not_look_at_windows():
    recipe = replace(PRESETS["paper2013"], kernel="linear", rounds=2)
    assert not learn_tag(world().collection(world().has_thing), 0, recipe).model.has_windows


@pytest.mark.parametrize("has_windows", [True, False])
def test_a_field_uses_windows_for_the_value_that_needs_them_and_may_have_one_that_is_only_a_name(has_windows):
    thing, style = world().has_thing, world().has_style & ~world().has_thing
    written = np.column_stack([thing, style, ~thing & ~style, np.zeros(IMAGES)])[:KNOWN]
    collection = Collection(
        world().vectors[:KNOWN],
        ["thing", "style", "plain", "named"],
        {"owner": sparse.csc_array(written)},
        names=Names(np.outer([0, 0, 0, 1], COMPANION).astype(np.float32), 100, -5, window_axes=AXES),
        fields={"kind": [0, 1, 2, 3]},
        windows=world().windows[:KNOWN] if has_windows else None,
    )
    small, named = (learn_tag(collection, tag, Recipe()).model for tag in (0, 3))
    assert (min(world().found(small)) > 0.9) == has_windows
    assert np.isfinite(world().unseen(named).probability).all()
