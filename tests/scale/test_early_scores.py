"""A judgment shows in its tag's queue and best results before the release of the new model has scored anything."""

import numpy as np
import pytest

from tagrel_index import Scorer, TagModel
from tagrel_index.store.review import review_queues

HAS_EARLY_SCORES = "exists (select from tagrel.entries where state = 'early')"


def make_large(service):
    service.sql("create or replace function tagrel._range_width() returns bigint language sql immutable return 12")
    return service


@pytest.fixture
def taught(learned):
    make_large(learned).before = best(learned)
    learned.sql("insert into tagrel.judgments select 'dog/' || n, 'dog', n > 4 from generate_series(1, 8) n")
    learned.until(HAS_EARLY_SCORES)
    return learned


def best(service, tag="dog", rows=12):
    asked = "select image_key, probability from tagrel.search(array[:tag], max_rows => :rows)"
    return dict(service.sql(asked, tag=tag, rows=rows))


def missing(service):
    with service.engine.connect() as db:
        return [(card.image_key, round(card.probability, 4)) for card in review_queues.queue(db, "missing", "dog", 5)]


def test_the_early_results_are_those_that_the_release_brings(taught):
    assert taught.versions()["dog"] == 1
    assert taught.sql("select from tagrel.release_status where state <> 'done'") == []
    early, queue = best(taught), missing(taught)
    assert early != pytest.approx(taught.before, abs=1e-3)
    while taught.step():
        assert (list(best(taught)), missing(taught)) == (list(early), queue)
    assert taught.versions()["dog"] == 2
    assert best(taught) == pytest.approx(early, abs=1e-5)
    assert not taught.value(f"select {HAS_EARLY_SCORES}")
    assert taught.sql("select from tagrel.scores where entry_id not in (select id from tagrel.entries)") == []
    assert taught.stale_scores() == taught.stale_annotations() == []


def test_a_page_that_the_early_scores_cannot_fill_still_finds_every_keyword(taught):
    assert "boat/25" in best(taught, rows=200)


def test_a_rollback_ends_the_early_results_at_once(taught):
    taught.sql("select tagrel.roll_back('dog', 1)")
    stored = dict(taught.sql("select image_key, probability from tagrel.relevance where tag = 'dog'"))
    assert {key: stored[key] for key in best(taught)} == pytest.approx(best(taught), abs=1e-5)
    taught.settle()
    assert not taught.value(f"select {HAS_EARLY_SCORES}")
    assert taught.stale_scores() == []


def test_a_second_judgment_does_not_wait_for_the_release_of_the_first(taught):
    taught.until("exists (select from tagrel.release_status where state = 'scoring' and ranges_done = 1)")
    taught.sql("insert into tagrel.judgments select 'dog/' || n, 'dog', false from generate_series(9, 12) n")
    third = "select id from tagrel.models m where version = 3"
    taught.until(f"exists (select from tagrel.entries where state = 'early' and model_id = ({third}))")
    assert taught.value("select ranges_done from tagrel.release_status where state = 'scoring'") == 1
    model = TagModel.from_bytes(taught.value("select blob from tagrel.models where version = 3"))
    asked = "select image_key, probability from tagrel.search('{dog}', min_probability => 0.1, max_rows => 18)"
    key, probability = next(row for row in taught.sql(asked) if row[0] >= "dog/20" and len(row[0]) == 6)  # untagged
    vector = taught.value("select vector from tagrel.user_vectors where image_key = :key", key=key)
    assert Scorer([model]).score(np.array([vector])).probability.item() == pytest.approx(probability, abs=1e-5)
    taught.settle()
    assert taught.stale_scores() == []


def test_a_fields_values_are_scored_early_together(shop):
    make_large(shop).sql("insert into tagrel.judgments values ('red/hat/14', 'colour:green', true)")
    shop.until(HAS_EARLY_SCORES)
    early = best(shop, "colour:red")
    assert shop.versions()["colour:red"] == 1
    shop.settle()
    assert best(shop, "colour:red") == pytest.approx(early, abs=1e-5)


def test_a_small_collection_goes_straight_to_its_release(learned):
    learned.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    learned.settle()
    assert learned.value("select started from tagrel.job_status where kind = 'prescore'") == 0
