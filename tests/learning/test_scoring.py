import numpy as np
import pytest
from scipy.special import expit

from tagrel_index.errors import InputError
from tagrel_index.scoring.blob import FORMAT, CorruptModel, NewerModel
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(1100, 21)).astype(np.float32)
GRID = Grid.fit(VECTORS[:50], histograms=False)  # later vectors fall outside it


def part(table, share=None):
    return Part(RNG.normal(size=(21, 51) if table else 21).astype(np.float32), RNG.normal(), share)


def model(*parts):
    profile = TagProfile("犬", threshold=0.4, related={"a": 0.5}, ancestors=("dog",))
    return TagModel(profile, parts, Sigmoid(2, -1), Sigmoid(1, -3), 0.9, {"owner": 1.0}, {"seed": 0})


def decide(part):
    if part.values.ndim == 1:
        return VECTORS @ part.values + part.bias
    knots = GRID.low[:, None] + GRID.step[:, None] * np.arange(51)
    return sum(map(np.interp, VECTORS.T, knots, part.values)) + part.bias


@pytest.mark.parametrize("count", [1, 8, 64, 139])
def test_tables_are_interpolated_and_clamped(count):
    parts = [part(True) for _ in range(count)]
    scores = Scorer([model(each) for each in parts], GRID).score(VECTORS).score
    assert np.abs(scores - np.transpose([decide(each) for each in parts])).max() < 0.01


def test_models_of_every_kind_score_together():
    linear, first, second = part(False), part(True, 0.7), part(False, 0.3)
    scores = Scorer([model(first, second), model(linear)], GRID).score(VECTORS)
    assert scores.score[:, 0] == pytest.approx(0.7 * expit(decide(first)) + 0.3 * expit(decide(second)), abs=1e-3)
    assert scores.probability[:, 1] == pytest.approx(expit(2 * decide(linear) - 1), abs=1e-5)
    assert scores.owner_chance[:, 1] == pytest.approx(expit(decide(linear) - 3), abs=1e-5)


def test_no_models_and_no_images_give_empty_scores():
    assert Scorer([], None).score(VECTORS).score.shape == (1100, 0)
    assert Scorer([model(part(True))], GRID).score(VECTORS[:0]).score.shape == (0, 1)


def test_vectors_of_another_width_are_refused():
    with pytest.raises(InputError, match=r"width \[21\]"):
        Scorer([model(part(True))], GRID).score(VECTORS[:, :20])
    with pytest.raises(ValueError, match="grid"):
        Scorer([model(part(True))], Grid.fit(VECTORS[:, :20], False))


def test_a_model_and_its_grid_survive_storage():
    original = model(part(True, 0.7), part(False, 0.3))
    restored = TagModel.from_bytes(memoryview(original.to_bytes()))
    assert (restored.profile, restored.quality, restored.details) == (original.profile, 0.9, {"seed": 0})
    expected = Scorer([original], GRID).score(VECTORS).probability
    assert (Scorer([restored], Grid.from_bytes(GRID.to_bytes())).score(VECTORS).probability == expected).all()


def test_damage_anywhere_in_a_blob_is_noticed():
    blob = model(part(False)).to_bytes()
    for place in range(12, len(blob), 7):
        for damaged in blob[:place], blob[:place] + bytes([blob[place] ^ 1]) + blob[place + 1 :]:
            with pytest.raises(CorruptModel):
                TagModel.from_bytes(damaged)


def test_a_later_format_asks_for_an_upgrade():
    blob = model(part(False)).to_bytes()
    with pytest.raises(NewerModel, match="upgrade tagrel"):
        TagModel.from_bytes(blob[:8] + bytes([FORMAT + 1]) + blob[9:])
