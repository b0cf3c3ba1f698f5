"""The shapes that the towers see, and the windows that are chosen. Only the slow tests run the real models."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.cluster import ward_tree
from sklearn.feature_extraction.image import grid_to_graph

from tagrel_index.errors import InputError
from tagrel_index.features.extractor import unit
from tagrel_index.features.extractors.regions import MOST_TILES, PATCHES, patch_grid, tile_count
from tagrel_index.features.segments import boxes_around, choose_windows
from tagrel_index.features.sets import feature_set
from tagrel_index.features.ward import ward_merges
from tagrel_index.scoring.windows import BITS, COUNT, fractions, unpacked
from tests.features.test_pretrained import CACHE


@pytest.mark.parametrize("size", [(512, 512), (512, 384), (288, 512), (512, 180), (512, 60), (11, 512), (1, 512)])
def test_patches_are_about_square_and_every_window_has_some(size):
    count = tile_count(*size)
    width, height = (side / count if side == max(size) else side for side in size)
    rows, columns = patch_grid(width, height)
    assert count <= MOST_TILES
    assert rows * columns == pytest.approx(PATCHES, rel=0.05)
    assert width / columns == pytest.approx(height / rows, rel=0.2)

    windows = choose_windows(np.random.default_rng(0).normal(size=(rows, columns, 4)))
    boxes = boxes_around(windows)
    assert len(windows) == COUNT
    assert windows.any(axis=(1, 2)).all()
    assert (boxes[:, :2] < boxes[:, 2:]).all()
    assert boxes[0].tolist() == [0, 0, 255, 255]


def test_a_small_thing_on_a_plain_ground_gets_a_window_of_its_own():
    tokens = np.random.default_rng(0).normal(0, 0.05, (15, 20, 8))
    tokens[3:6, 16:18] += 1
    boxes = fractions(boxes_around(choose_windows(tokens)))
    assert np.abs(boxes - [0.8, 0.2, 0.9, 0.4]).max(axis=1).min() < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_the_merges_are_those_of_scikit_learn(seed):
    points, touching = np.random.default_rng(seed).normal(size=(63, 5)), grid_to_graph(7, 9)
    expected = ward_tree(points, connectivity=touching)[0]
    assert np.sort(ward_merges(points, touching.toarray() > 0)).tolist() == np.sort(expected).tolist()


def test_the_axes_need_no_model_and_windows_cannot_be_joined(tmp_path):
    features = feature_set("regions", tmp_path, tmp_path)
    assert features.window_axes.shape == (features.width, BITS)
    # A change to the frame or the towers makes every collection describe its images again.
    towers = "siglip2-61292338-patches-int8-1float-dinov2-ae1e99fc-patches-int8"
    assert features.identity == f"regions-288patches-a5074d00-{towers}"
    with pytest.raises(InputError, match="cannot be joined"):
        feature_set("regions+dinov2", tmp_path, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "corner"), [((500, 400), (380, 60)), ((3000, 300), (2300, 90)), ((300, 3000), (40, 700))]
)
def test_a_name_finds_a_small_thing_in_a_picture_of_any_shape(size, corner):
    features, picture = feature_set("regions", None, CACHE), Image.new("RGB", size, (200, 220, 200))
    drawn = np.array([*corner, corner[0] + 70, corner[1] + 70])
    ImageDraw.Draw(picture).ellipse(drawn.tolist(), "red")
    vector, windows = features.look(picture)
    assert (unpacked(windows["signs"][0]) == np.sign(features.on_windows(vector))).mean() > 0.995

    weights = features.embed_names(["a red ball"])[0] @ features.window_axes
    box = fractions(windows["boxes"][(unpacked(windows["signs"]) @ weights).argmax()]) * np.tile(size, 2)
    centre = (drawn[:2] + drawn[2:]) / 2
    assert (box[:2] < centre).all()
    assert (centre < box[2:]).all()
    assert np.prod(box[2:] - box[:2]) < 0.1 * np.prod(size)


@pytest.mark.slow
def test_the_whole_picture_is_seen_much_as_without_windows():
    picture = Image.radial_gradient("L").convert("RGB")
    ImageDraw.Draw(picture).regular_polygon((128, 128, 70), 5, fill="orange")
    sets = [feature_set(name, None, CACHE) for name in ("regions", "siglip2+dinov2")]
    halves = unit(np.array([np.hsplit(features.describe(picture), 2) for features in sets]))
    assert (halves.prod(axis=0).sum(axis=1) > 0.85).all()
    np.testing.assert_allclose(*(features.embed_names(["dog"]) for features in sets), atol=1e-6)
