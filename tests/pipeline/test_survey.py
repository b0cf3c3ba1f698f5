"""The survey follows changes one by one, and must end where a survey of everything would."""

import random

import pytest

from tagrel_index.pipeline.steps.survey import step
from tagrel_index.store.jobs import job_queue, workers
from tagrel_index.store.vocabulary import tags
from tests.service import subjects

WORDS = ["dog", "Dogs", "cat", "red", "car", "red car", "sea"]
CHANGES = [
    "insert into tagrel.user_tags select key, :word from picked on conflict do nothing",
    "insert into tagrel.clicks select key, :word || ' ' || :other, 2 from picked",
    "insert into tagrel.search_results select key, :word, 3, 'bing' from picked on conflict do nothing",
    "insert into tagrel.judgments select key, :word, length(key || :other) % 2 = 0 from picked",
    "update tagrel.clicks set query = :word where image_key in (table picked)",
    "delete from tagrel.user_tags where image_key in (table picked)",
    "delete from tagrel.judgments where image_key in (table picked)",
    "delete from tagrel.user_vectors where image_key = (select min(key) from picked)",
    "delete from tagrel.images where key = (select min(key) from picked)",
    "select tagrel.add_tag(:word)",
    "select tagrel.alias_tag(:word, :other) where tagrel._name(:other) <> tagrel.normalize_tag(:word)",
    "select tagrel.alias_tag(:word, null)",
]
RECOUNT = """
    select t.name, count(*) filter (where positive), count(*) filter (where 'owner' = any (sources)),
        count(*) filter (where 'click' = any (sources)), count(*) filter (where 'search' = any (sources)),
        count(*) filter (where 'judgment' = any (sources))
    from tagrel.tags t left join (
        select tag_id, array_agg(source) as sources, min(strength) > 0 as positive
        from tagrel.evidence group by tag_id, image_id) pairs on tag_id = t.id
    group by 1 order by 1
"""


def survey_only(service):
    while service.sql("delete from tagrel.jobs where kind in ('train', 'score')") + service.step():
        pass


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_end_as_a_survey_of_everything_would(service, monkeypatch, seed):
    monkeypatch.setattr(step, "CHUNK", 25)
    rng, images = random.Random(seed), subjects(each=12, tagged=3)
    service.add_vectors(images)
    for change in rng.sample(CHANGES[:4] * 3 + CHANGES * 2, 36):
        picked = "with picked as (select key from tagrel.images where key = any (:keys)) "
        service.sql(picked + change, keys=rng.sample(list(images), 8), word=rng.choice(WORDS), other=rng.choice(WORDS))
        if rng.random() < 0.6:
            survey_only(service)
    survey_only(service)

    counts = """
        select name, examples, owner_tags, clicked, searched, judgments
        from tagrel.tags join tagrel.tag_surveys on tag_id = id order by 1
    """
    assert service.sql(counts) == service.sql(RECOUNT)
    evidenced = service.value("select count(distinct image_id) from tagrel.evidence")
    assert service.value("select value from tagrel.counters where name = 'evidenced'") == evidenced > 0
    logged = "select query from tagrel.clicks union select query from tagrel.search_results"
    assert set(service.column("select query from tagrel.queries")) == set(service.column(logged))

    followed = set(service.sql("table tagrel.evidence"))
    service.sql("delete from tagrel.evidence; select tagrel._resurvey(array(select id from tagrel.images))")
    survey_only(service)
    assert set(service.sql("table tagrel.evidence")) == followed


def test_a_changed_engine_weight_reaches_the_evidence(learned):
    learned.sql("insert into tagrel.search_results values ('dog/25', 'dog', 4, 'bing')")
    strength = "select strength from tagrel.evidence where source = 'search'"
    survey_only(learned)
    assert learned.value(strength) == 0.25
    learned.configure(engine_weights={"bing": 2.0})
    survey_only(learned)
    assert learned.value(strength) == 1


def test_an_undone_alias_takes_back_its_clicks_though_a_release_comes_first(learned):
    learned.sql("insert into tagrel.clicks values ('dog/25', 'puppy', 3); select tagrel.alias_tag('puppy', 'dog')")
    learned.settle()
    clicked = "select clicked from tagrel.tag_status where tag = 'dog'"
    assert learned.value(clicked) == 1
    learned.sql("select tagrel.alias_tag('puppy', null)")
    with learned.engine.begin() as db:
        tags.remove_unused(db)
    learned.settle()
    assert learned.value(clicked) == 0


def test_surveys_that_overtake_a_queued_training_do_not_double_it(service):
    service.add_vectors(subjects())
    while not service.sql("select from tagrel.jobs where kind = 'train'"):
        service.step()
    # One was asked for while that survey ran, and so goes before its trainings; the next comes after them.
    service.sql("insert into tagrel.jobs (id, kind) overriding system value values (0, 'survey')")
    service.sql("delete from tagrel.jobs where kind = 'report'")
    batch = jobs_claimed(service)
    service.sql("select tagrel._enqueue('survey')")
    step.survey(service.bench, batch)
    service.settle()
    assert set(service.versions().values()) == {1}


def jobs_claimed(service):
    with service.engine.begin() as db:
        workers.heartbeat(db, "other", "bulk", 600)
    return job_queue.claim(service.engine, "other")
