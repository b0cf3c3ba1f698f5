"""A model's life: it is chosen, scored beside the active one and switched to, and nothing takes it away unasked."""

import numpy as np
import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tests.service import subject_vector, subjects

MORE_DOGS = "insert into tagrel.user_tags select 'dog/' || n, 'dog' from generate_series(20, 29) n"
SCORING = "exists (select from tagrel.release_status where state = 'scoring')"


def is_fresh(service):
    assert service.stale_scores() == service.stale_annotations() == []
    return not service.sql("select from tagrel.release_status where state <> 'done'")


def status(service, tag):
    return service.sql("select state, version, stale from tagrel.tag_status where tag = :tag", tag=tag)[0]


def image_id(service, key):
    return service.value("select id from tagrel.images where key = :key", key=key)


def blockers(service):
    return " ".join(service.column("select cause from tagrel.blockers"))


@pytest.fixture
def two_versions(learned):
    learned.sql(MORE_DOGS)
    learned.settle()
    assert learned.versions()["dog"] == 2
    return learned


def test_a_release_goes_by_ranges_and_shows_its_progress(learned):
    learned.narrow_ranges()
    before = learned.value("select started from tagrel.job_status where kind = 'rescore'")
    learned.sql("select tagrel.retrain('dog')")
    progress = []
    while learned.step():
        progress += learned.sql("select state, models, ranges_done, ranges from tagrel.release_status where ranges > 0")
    assert list(dict.fromkeys(progress)) == [
        (state, 1, done, 4) for state in ("scoring", "annotating") for done in range(5)
    ]
    assert learned.value("select started from tagrel.job_status where kind = 'rescore'") == before + 4


@pytest.mark.parametrize("mend", ["retry_failures()", "retry_failures('dog/29')", None])
def test_a_release_waits_for_an_image_that_cannot_be_scored_and_names_it(learned, mend):
    before = learned.sql("table tagrel.relevance order by 1, 3")
    with learned.failing("scores", f"new.image_id = {image_id(learned, 'dog/29')}"):
        learned.sql("select tagrel.retrain('dog')")
        learned.settle()
    assert learned.sql("select image_key, kind, attempts from tagrel.failures") == [("dog/29", "rescore", 5)]
    assert "'dog/29'" in blockers(learned)
    assert learned.sql("table tagrel.relevance order by 1, 3") == before
    learned.sql(f"select tagrel.{mend}" if mend else "delete from tagrel.images where key = 'dog/29'")
    learned.settle()
    assert learned.versions()["dog"] == 2
    assert ("dog/29" in learned.column("select image_key from tagrel.search('{dog}')")) == bool(mend)
    assert learned.sql("table tagrel.failures") == learned.sql("table tagrel.blockers") == []
    assert is_fresh(learned)


@pytest.mark.parametrize("end", ["commit", "rollback"])
@pytest.mark.parametrize("key", ["dog/29", "dog/0"])  # the second has held-out scores, which pruning deletes
def test_an_open_deletion_does_not_hold_up_a_release(learned, key, end):
    learned.configure(keep_versions=0)
    with learned.engine.connect() as db:
        db.execute(text("delete from tagrel.images where key = :key"), {"key": key})
        learned.sql("select tagrel.retrain('dog')")
        learned.settle()
        assert learned.sql("select version, state from tagrel.model_versions where tag = 'dog'") == [(2, "active")]
        learned.sql("update tagrel.jobs set queued_at = '2000-01-01' where waiting_for = 'lock'")
        assert f"(process {db.scalar(text('select pg_backend_pid()'))}) holds the image '{key}'" in blockers(learned)
        getattr(db, end)()
    learned.sql("update tagrel.jobs set run_after = now()")
    learned.settle()
    assert is_fresh(learned)
    assert learned.sql("select from tagrel.scores where image_id not in (select id from tagrel.images)") == []


def test_a_full_disk_is_waited_for_and_named(learned):
    with learned.failing("scores", error="disk_full"):
        learned.sql("select tagrel.retrain('dog')")
        learned.settle()
    assert "a disk is full" in learned.run("status").stdout
    assert learned.sql("table tagrel.failures") == []
    learned.sql("update tagrel.jobs set run_after = now()")
    learned.settle()
    assert learned.versions()["dog"] == 2


@pytest.mark.parametrize("requested", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        "insert into tagrel.judgments values ('oak/0', 'oak', false)",
        "delete from tagrel.images where key in (select image_key from tagrel.user_tags where tag = 'oak')",
    ],
)
def test_a_tag_that_runs_short_of_examples_keeps_its_model(learned, loss, requested):
    learned.add_vectors(subjects(["oak"], each=10, tagged=5))
    learned.sql("select tagrel.add_tag('oak') where :requested", requested=requested)
    learned.settle()
    learned.sql(loss)
    learned.settle()
    assert status(learned, "oak") == ("ready", 1, True)
    assert "examples needed" in learned.value("select reason from tagrel.tag_status where tag = 'oak'")
    assert learned.annotations("oak/9") == ["oak"]
    learned.add_vectors(subjects(["oak"], each=5, tagged=5, seed=1, prefix="more "))
    learned.settle()
    assert status(learned, "oak") == ("ready", 2, False)


def test_a_failed_training_leaves_the_model_in_use(learned):
    with learned.failing("models"):
        learned.sql(MORE_DOGS)
        learned.settle()
    assert status(learned, "dog") == ("ready", 1, True)
    assert "injected fault" in learned.value("select reason from tagrel.tag_status where tag = 'dog'")


@pytest.mark.parametrize("batches", range(8))
def test_a_rollback_holds_at_every_point_of_a_retraining(two_versions, batches):
    service = two_versions
    service.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    for _ in range(batches):
        service.step()
    assert service.value("select tagrel.roll_back('dog', 1)") == 1
    service.settle()
    assert service.versions()["dog"] == 1
    assert is_fresh(service)
    service.sql("insert into tagrel.judgments values ('boat/26', 'dog', false)")
    service.settle()
    assert service.versions()["dog"] > 2


def test_a_rollback_outlasts_a_training_that_is_running(two_versions, monkeypatch):
    from tagrel_index.pipeline.steps.train import step

    def roll_back_meanwhile(*arguments):
        two_versions.sql("select tagrel.roll_back('dog')")
        return real(*arguments)

    real = step.learn_tag
    monkeypatch.setattr(step, "learn_tag", roll_back_meanwhile)
    two_versions.sql("select tagrel.retrain('dog')")
    two_versions.settle()
    assert two_versions.versions()["dog"] == 1


def test_a_rollback_holds_on_a_tag_without_examples_and_through_a_block(two_versions):
    service = two_versions
    service.sql("delete from tagrel.images where key in (select image_key from tagrel.user_tags where tag = 'dog')")
    service.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
    service.settle()
    for call in ("roll_back('dog')", "block_tag('dog')", "block_tag('dog', false)"):
        service.sql(f"select tagrel.{call}")
        service.settle()
    assert service.versions()["dog"] == 1
    assert service.annotations("new dog/0") == ["dog"]
    assert is_fresh(service)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda service: service.sql("select tagrel.block_tag('dog')"), "is blocked"),
        (lambda service: service.configure(vocabulary="listed"), "is not listed"),
        (lambda service: service.configure(features="vectors:next"), "being changed to vectors:next"),
    ],
)
def test_a_rollback_that_cannot_hold_is_refused_with_the_reason(two_versions, change, reason):
    change(two_versions)
    two_versions.settle()
    with pytest.raises(DBAPIError, match=reason):
        two_versions.sql("select tagrel.roll_back('dog', 1)")


def test_a_staged_model_that_is_damaged_is_never_switched_to(learned):
    learned.sql("select tagrel.retrain('dog')")
    learned.until(SCORING)
    learned.sql("update tagrel.models set blob = '' where version = 2")
    while learned.step():
        assert learned.versions()["dog"] in (1, 3)
        assert len(learned.sql("select from tagrel.search('{dog}', min_probability => 0.5)")) == 30
    assert learned.versions()["dog"] == 3


def test_a_lower_floor_counts_once_the_images_are_scored_down_to_it(learned):
    low = "select count(*) from tagrel.search('{Canon}', min_probability => 0.01, max_rows => null)"
    learned.configure(floor=0.01)
    with pytest.raises(DBAPIError, match="still being scored"):
        learned.sql(low)
    before = learned.versions()
    learned.settle()
    assert learned.value(low) == 120
    assert learned.versions() == before
    assert is_fresh(learned)


def test_an_exclusion_works_whatever_the_floor(learned):
    rng = np.random.default_rng(0)
    mixes = {f"mix/{n}": subject_vector("dog", rng) + subject_vector("cat", rng) * n / 40 for n in range(40)}
    learned.add_vectors({key: (vector, ["dog"]) for key, vector in mixes.items()})
    learned.sql("insert into tagrel.judgments select key, 'pet', true from tagrel.images where key like 'mix/%'")
    learned.settle()
    without_cats = "select image_key from tagrel.search('{pet}', '{cat}', 1) order by 1"
    expected = learned.column(without_cats)
    assert learned.sql("select from tagrel.relevance where tag = 'cat' and probability between 0.5 and 0.95")
    learned.configure(floor=0.95)
    learned.settle()
    assert learned.column(without_cats) == expected


def test_a_training_negative_that_is_tagged_later_is_judged_by_a_model_that_never_saw_it(service):
    rng = np.random.default_rng(0)
    wide = {key: (np.r_[vector, rng.normal(scale=0.06, size=600)], tags) for key, (vector, tags) in subjects().items()}
    service.add_vectors(wide)
    service.configure(preset="paper2013", kernel="linear", retrain_after_change=100, suspect_below=0.6)
    service.settle()
    accused = service.value(
        "select count(*) from tagrel.relevance where tag = 'dog' and image_key ~ 'dog/2.' and probability < 0.6"
    )
    service.sql(MORE_DOGS)
    service.settle()
    assert service.versions()["dog"] == 1
    assert accused >= 5 > service.value("select count(*) from tagrel.suspect_tags where image_key ~ 'dog/2.'")


def test_undoing_one_link_of_a_chain_of_aliases_leaves_the_others(learned):
    learned.sql("insert into tagrel.user_tags values ('tree/25', 'pines'), ('tree/26', 'pine')")
    meanings = "select tagrel.spelling('pines'), tagrel.spelling('pine')"
    learned.sql("select tagrel.alias_tag('pines', 'pine'), tagrel.alias_tag('pine', 'tree')")
    learned.sql("select tagrel.alias_tag('pine', 'pines')")  # it would close a circle, and they are one tag already
    learned.settle()
    assert learned.sql(meanings) == [("tree", "tree")]
    with pytest.raises(DBAPIError, match="one tag already"):
        learned.sql("select tagrel.alias_tag('tree', 'pines')")
    learned.sql("select tagrel.alias_tag('pine', null)")
    learned.settle()
    assert learned.sql(meanings) == [("pine", "pine")]
    counts = dict(learned.sql("select tag, owner_tags from tagrel.tag_status"))
    assert (counts["tree"], counts["pine"], counts["pines"]) == (20, 2, 0)
