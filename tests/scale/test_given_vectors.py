"""A vector that the user gave is stored once, and results rest on the one that a worker accepted."""

import numpy as np
import pytest

from tagrel_index.pipeline.steps.describe import step
from tagrel_index.store.inputs import feature_sets, vectors
from tests.service import subject_vector

CAT = subject_vector("cat", np.random.default_rng(0)).astype(np.float32).tolist()
COPIES = "select count(vector) + count(former) + (select count(*) from tagrel.replaced_vectors) from tagrel.vectors"


def held(service, key="dog/29"):
    """The vector that workers score, which must also be the one that SQL searches with."""
    image = service.value("select id from tagrel.images where key = :key", key=key)
    with service.engine.connect() as db:
        stored = feature_sets.active(db)
        [vector] = vectors.read(db, stored, [image])[1].tolist()
    assert service.column("select number from tagrel._numbers_of(:id, :set)", id=image, set=stored.id) == vector
    return vector


def give(service, vector, key="dog/29"):
    sql = "update tagrel.user_vectors set vector = cast(:vector as real[]) where image_key = :key"
    service.sql(sql, vector=vector, key=key)


def test_a_vector_is_stored_once_however_often_it_changes(learned):
    assert learned.value(COPIES) == 0
    before = held(learned)
    give(learned, [1.0] * 16)
    give(learned, CAT)
    assert held(learned) == before
    learned.settle()
    assert (held(learned), learned.value(COPIES)) == (CAT, 0)


@pytest.mark.parametrize("bad", ["{1,2}", "{{1},{2}}", "{" + ",".join(["NaN"] * 16) + "}"])
def test_a_refused_vector_leaves_the_accepted_one_in_use(learned, bad):
    before = held(learned)
    give(learned, bad)
    learned.sql("select tagrel.retrain()")
    learned.settle()
    assert (held(learned), learned.annotations("dog/29")) == (before, ["dog"])
    give(learned, before)
    learned.settle()
    assert (held(learned), learned.value(COPIES), learned.sql("table tagrel.failures")) == (before, 0, [])


def test_a_vector_that_changes_while_its_job_runs_is_left_to_the_next_job(learned, monkeypatch):
    before, refusals = held(learned), step.refusals
    give(learned, CAT)
    with monkeypatch.context() as patch:
        patch.setattr(step, "refusals", lambda *arguments: give(learned, "{1,2}") or refusals(*arguments))
        learned.until("exists (select from tagrel.vectors where former is not null)")
    assert held(learned) == before
    learned.settle()
    assert held(learned) == before
    assert learned.column("select image_key from tagrel.failures") == ["dog/29"]


@pytest.mark.parametrize("taking", ["delete from tagrel.user_vectors", "truncate tagrel.user_vectors"])
def test_a_vector_that_is_taken_away_serves_until_a_worker_has_seen_that(learned, taking):
    before = held(learned)
    learned.sql(taking)
    assert held(learned) == before
    learned.settle()
    assert learned.value("select count(*) from tagrel.vectors") == learned.value(COPIES) == 0


def test_a_new_key_keeps_the_vector_and_a_deleted_image_leaves_none_behind(learned):
    before = held(learned)
    learned.sql("update tagrel.images set key = 'renamed' where key = 'dog/29'")
    assert (held(learned, "renamed"), learned.value(COPIES)) == (before, 0)
    give(learned, CAT, "renamed")
    learned.sql("delete from tagrel.images where key = 'renamed'")
    assert learned.value(COPIES) == 0
    learned.sql("truncate tagrel.images cascade")
    assert learned.value(COPIES) == 0
