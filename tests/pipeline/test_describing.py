"""A failure to describe an image never erases what was stored of it, and a change of features loses nothing."""

import errno

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import text

from tagrel_index.features.parts import animations
from tagrel_index.pipeline import locations
from tagrel_index.pipeline.importing.rows import import_vectors
from tagrel_index.store.jobs.job_queue import retry_due_failures
from tests.features.tiny_model import write_tiny_model
from tests.pipeline.loading import load, states
from tests.service import colour_image, subject_vector, subjects


@pytest.fixture
def finer(tmp_path):
    return f"onnx:{write_tiny_model(tmp_path / 'finer.onnx', shape=(1, 3, 64, 64))}"


def sets(service):
    return service.sql("select name, state, width from tagrel.feature_sets order by id")


def give_vectors(service, width, skip=()):
    rng = np.random.default_rng(1)
    keys = [key for key in subjects() if key not in skip]
    np.savez(service.home / "new.npz", keys=keys, vectors=[subject_vector(key[:3], rng, width) for key in keys])
    with service.engine.begin() as db:
        import_vectors(db, service.home / "new.npz")


@pytest.mark.parametrize(
    "point",
    [
        "true",
        "exists (select from tagrel.feature_sets where state = 'learning')",
        "exists (select from tagrel.release_status where state = 'scoring' and ranges_done > 0)",
    ],
)
def test_setting_the_features_back_changes_nothing_though_the_folder_is_away(
    indexed, photos, tiny_features, finer, point
):
    indexed.narrow_ranges()
    before = indexed.results()
    photos.rename(photos.with_name("away"))
    indexed.configure(features=finer)
    indexed.until(point)
    indexed.configure(features=tiny_features)
    indexed.settle()
    assert indexed.results() == before
    assert set(states(indexed).values()) == {"done"}
    assert sets(indexed) == [(tiny_features, "active", 48)]
    assert indexed.value("select count(distinct entry_id) from tagrel.scores") == 4


def test_a_source_that_is_briefly_away_is_waited_for_with_longer_and_longer_pauses(indexed, finer, monkeypatch):
    def unavailable(path):
        raise OSError(errno.EBUSY, "Service Unavailable")

    indexed.sql("update tagrel.descriptions set preview = null")  # so that only the originals can serve
    indexed.configure(features=finer)
    indexed.sql("update tagrel.job_kinds set batch = 60 where kind = 'redescribe'")
    pauses = []
    with monkeypatch.context() as patch:
        patch.setattr(locations, "open_file", unavailable)
        for waits in range(1, 4):
            indexed.until(f"(select min(waits) from tagrel.jobs where kind = 'redescribe') = {waits}")
            pauses.append(
                indexed.value("select max(run_after) - now() from tagrel.jobs where waits > 0").total_seconds()
            )
    assert pauses[0] <= 2 < pauses[2] <= 8
    assert "Service Unavailable" in indexed.value("select cause from tagrel.blockers")
    indexed.settle()
    assert sets(indexed) == [(finer, "active", 192)]
    assert set(states(indexed).values()) == {"done"}


def test_a_disk_that_stays_away_fails_its_images_for_now_and_they_come_back_by_themselves(indexed, photos):
    before = indexed.results()
    (photos / "red14.png").write_bytes(colour_image("blue", 99))
    load(indexed, photos)
    away = photos.rename(photos.with_name("away"))
    photos.mkdir()
    pauses = []
    for _ in range(2):
        indexed.settle()
        assert states(indexed)["photos/red14.png"] == "failed"
        assert indexed.results() == before
        pauses.append(round(indexed.value("select retry_at - failed_at from tagrel.failures").total_seconds() / 60))
        indexed.sql("update tagrel.failed_jobs set retry_at = now(), failing_since = now() - interval '1 hour'")
        with indexed.engine.begin() as db:
            retry_due_failures(db)
    assert pauses == [1, 60]
    away.rename(photos)
    indexed.settle()
    assert indexed.annotations("photos/red14.png") == ["blue"]
    assert indexed.sql("table tagrel.failures") == []


def test_a_file_that_turns_bad_is_named_and_keeps_its_results(indexed, photos):
    before = indexed.results()
    (photos / "red0.png").write_bytes(b"not a picture")
    load(indexed, photos)
    indexed.settle()
    assert indexed.sql("select image_key, retry_at from tagrel.failures") == [("photos/red0.png", None)]
    assert indexed.results() == before
    load(indexed, photos)
    assert indexed.sql("table tagrel.jobs") == []  # the same bytes would fail the same way


@pytest.mark.parametrize("width", [16, 24])
@pytest.mark.parametrize("pause", [False, True])
def test_a_new_set_of_the_users_own_waits_for_its_vectors(learned, width, pause):
    before = learned.sql("table tagrel.relevance order by 1, 3")
    learned.configure(features="vectors:v2")
    if pause:
        learned.settle()
        assert "120 images" in learned.value("select cause from tagrel.blockers")
    give_vectors(learned, width)
    while learned.step():
        is_switched = learned.value("select name = 'vectors:v2' from tagrel.feature_sets where state = 'active'")
        assert is_switched or learned.sql("table tagrel.relevance order by 1, 3") == before
    assert sets(learned) == [("vectors:v2", "active", width)]
    assert learned.annotations("dog/29") == ["dog"]
    assert learned.stale_scores() == learned.stale_annotations() == learned.sql("table tagrel.failures") == []


def test_wider_vectors_that_came_before_their_set_are_taken_up_by_it(learned):
    learned.sql("update tagrel.user_vectors set vector = vector || vector")
    learned.settle()
    assert learned.annotations("dog/29") == ["dog"]
    learned.configure(features="vectors:v2")
    learned.settle()
    assert sets(learned) == [("vectors:v2", "active", 32)]
    assert learned.sql("table tagrel.failures") == []


def test_the_active_set_goes_on_learning_while_the_next_one_waits(learned):
    learned.configure(features="vectors:v2")
    learned.add_vectors(subjects(["oak"], each=10, tagged=8))
    learned.settle()
    assert learned.annotations("oak/9") == ["oak"]


@pytest.mark.parametrize("lost", ["image", "tag"])
def test_a_change_of_features_that_would_lose_results_waits_until_an_admin_accepts_that(learned, lost):
    if lost == "tag":
        learned.sql("delete from tagrel.images where key in (select image_key from tagrel.user_tags where tag = 'cat')")
    learned.configure(features="vectors:v2")
    give_vectors(learned, 24, skip=["cat/29"] * (lost == "image"))
    learned.settle()
    assert learned.annotations("cat/29") == ["cat"]
    assert f"1 {lost} would lose" in learned.value("select cause from tagrel.blockers")
    assert learned.value("select tagrel.switch_features()") == "vectors:v2"
    learned.settle()
    assert sets(learned) == [("vectors:v2", "active", 24)]
    assert (learned.annotations("cat/29"), learned.annotations("dog/29")) == ([], ["dog"])
    assert learned.stale_scores() == []


def test_an_open_deletion_does_not_hold_up_the_end_of_a_change_of_features(learned):
    learned.configure(features="vectors:v2")
    give_vectors(learned, 24)
    learned.until("exists (select from tagrel.feature_sets where state = 'learning')")
    with learned.engine.connect() as db:
        db.execute(text("delete from tagrel.images where key = 'dog/0'"))
        learned.settle()
        assert learned.column("select distinct features from tagrel.model_versions") == ["vectors:v2"]


@pytest.mark.parametrize("arrives", ["first", "among the others", "later"])
@pytest.mark.parametrize(("factor", "cause"), [(10_000, "times as long"), (3e38, "the limit is 1e+15"), (50, None)])
def test_an_oversized_vector_affects_its_own_image_alone(service, arrives, factor, cause):
    images = subjects()
    odd = {"odd": (subject_vector("cat", np.random.default_rng(0)) * factor, ["dog"])}
    for part in {"first": [odd, images], "among the others": [odd | images], "later": [images, odd]}[arrives]:
        service.add_vectors(part)
        service.settle()
    service.sql("select tagrel.retrain()")
    service.settle()
    assert service.value("select min(quality) from tagrel.tag_status") > 0.9
    assert service.annotations("dog/29") == ["dog"]
    failures = service.sql("select image_key, error from tagrel.failures")
    assert [(key, cause in error) for key, error in failures] == [("odd", True)] * bool(cause)


def test_a_deletion_does_not_make_a_worker_read_the_sample_again(learned, monkeypatch):
    from tagrel_index.store.inputs import vectors

    learned.sql("select tagrel.retrain('dog')")
    learned.settle()
    learned.sql("delete from tagrel.images where key = 'cat/29'")
    monkeypatch.setattr(vectors, "read", None)
    monkeypatch.setattr(learned.bench.samples, "current", None)
    learned.until("not exists (select from tagrel.jobs where kind = 'forget')")
    assert learned.sql("table tagrel.failures") == []


def test_an_image_that_was_read_wrongly_is_mended_when_it_is_described_again(colour_service, monkeypatch):
    service, described = (
        colour_service,
        "select md5(preview), revision from tagrel.descriptions natural join tagrel.vectors",
    )
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(animations, "decode", lambda *_: Image.new("RGB", (64, 64), "white"))
        service.sql("select tagrel.add_image('old', content => :content)", content=colour_image("red"))
        service.settle()
    service.sql("select tagrel.add_image('new', content => :content)", content=colour_image("red"))
    service.settle()
    assert len(set(service.sql(described))) == 2
    service.sql("insert into tagrel.jobs (kind, subject) select 'describe', id from tagrel.images where key = 'old'")
    service.settle()
    assert len(set(service.sql(described))) == 1
    assert sorted(service.column("select image_key from tagrel.duplicates")) == ["new", "old"]
