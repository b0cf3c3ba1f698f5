"""A release of one model reads few vectors, and stores what it would have stored had it read them all."""

import numpy as np
import pytest

from tagrel_index.scoring.model import Part, Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer
from tagrel_index.scoring.screening import Screen, can_screen
from tagrel_index.scoring.sketches import by_levels, by_signs, fit_frame, sketch
from tagrel_index.store.inputs import vectors
from tests.service import subject_vector

IMAGES, WIDTH, FLOOR = 20_000, 256, 0.1
SIMULATED = {
    "normal, around a common part": lambda rng: 2 + rng.normal(size=(IMAGES, WIDTH)),
    "correlated": lambda rng: rng.normal(size=(IMAGES, 12)) @ rng.normal(size=(12, WIDTH)),
    "of any length": lambda rng: rng.normal(size=(IMAGES, WIDTH)) * rng.lognormal(size=(IMAGES, 1)),
    "heavy tails": lambda rng: rng.standard_t(2, size=(IMAGES, WIDTH)),
    "sparse counts": lambda rng: rng.poisson(0.03, size=(IMAGES, WIDTH)),
}


def model_for(matrix, weights, share, **profile):
    """One that puts this share of the images over the floor."""
    bias = np.log(FLOOR / (1 - FLOOR)) / 2 - np.quantile(matrix @ weights, 1 - share)
    sigmoid = Sigmoid(2.0, 0.0)
    return TagModel(TagProfile("tag", **profile), (Part(weights.astype(np.float32), bias),), sigmoid, sigmoid)


def passing(matrix, model, probability):
    frame = fit_frame(matrix[:200])
    known = np.vstack([matrix[:1000], matrix[np.flatnonzero(probability >= FLOOR)[:20]]])
    screen, drawn = Screen([model], [FLOOR], frame, known), sketch(matrix, frame)
    signs = by_signs(drawn.planes[:, 0], drawn.sign_size, drawn.step, drawn.length)
    return screen.may_reach_a_floor(signs) & screen.may_reach_a_floor(by_levels(drawn.planes, drawn.step, drawn.length))


@pytest.mark.parametrize("kind", SIMULATED)
def test_no_image_over_the_floor_is_ruled_out(kind):
    rng = np.random.default_rng(0)
    matrix = SIMULATED[kind](rng).astype(np.float32)
    few_dimensions = rng.normal(size=WIDTH) * (np.arange(WIDTH) < 3)
    for weights in (rng.normal(size=WIDTH), few_dimensions, matrix[:5].mean(axis=0) - matrix.mean(axis=0)):
        model = model_for(matrix, weights, share=0.01)
        probability = Scorer([model]).score(matrix).probability[:, 0]
        passed = passing(matrix, model, probability)
        assert passed[probability >= FLOOR].all()
        assert passed.mean() < 0.25 or kind == "sparse counts"  # whose sketches say little, and so rule out little


def test_an_images_own_text_may_lift_it_over_the_floor():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3000, WIDTH)).astype(np.float32)
    model = model_for(matrix, rng.normal(size=WIDTH) / 16, share=0.01, text_shifts=(1.5, -1))
    mentioned = Scorer([model]).score(matrix, np.ones((len(matrix), 1))).probability[:, 0]
    assert (mentioned >= FLOOR).mean() > 0.1
    assert passing(matrix, model, mentioned)[mentioned >= FLOOR].all()


def test_a_lookup_table_is_not_screened():
    sigmoid = Sigmoid(1, 0)
    assert not can_screen(TagModel(TagProfile("tag"), (Part(np.zeros((4, 51)), 0),), sigmoid, sigmoid))


def test_a_release_of_one_tag_reads_few_vectors_and_misses_no_pair(service, monkeypatch):
    rng, names = np.random.default_rng(0), [f"subject {number}" for number in range(20)]
    images = {f"{name}/{n}": (subject_vector(name, rng, 64), []) for name in names for n in range(20)}
    for key in [*(f"subject {tag}/{n}" for tag in (0, 1) for n in range(15)), "subject 9/0"]:
        images[key][1].append("cat" if key.startswith("subject 1/") else "dog")
    for key in list(images)[::2]:
        images[key][1].append("other")
    service.add_vectors(images)
    service.narrow_ranges()
    service.settle()
    service.sql("select tagrel.retrain('dog')")
    service.until("exists (select from tagrel.release_status where state = 'scoring' and ranges_done = 1)")
    read, real = [], vectors.read
    monkeypatch.setattr(vectors, "read", lambda db, stored, ids: read.extend(ids) or real(db, stored, ids))
    service.until("not exists (select from tagrel.release_status where state = 'scoring')")
    assert 0 < len(read) < len(images) / 4
    assert service.sql("select from tagrel.relevance where image_key = 'subject 9/0' and tag = 'dog'")
    service.settle()
    assert service.stale_scores() == service.stale_annotations() == []
