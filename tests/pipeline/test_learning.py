import numpy as np
import pytest

from tagrel_index.evaluation.comparison import clearly_worse
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.pipeline.caches import collections, samples
from tagrel_index.pipeline.caches.scorers import Scorers
from tagrel_index.pipeline.steps.train import step
from tagrel_index.store.models import held_out_scores
from tests.service import subject_vector, subjects


def changed_since(service, before):
    return {tag for tag, version in service.versions().items() if version != before.get(tag)}


def test_new_images_are_annotated_and_retrain_nothing(learned):
    before = learned.versions()
    learned.add_vectors(subjects(each=50, tagged=0, seed=1, prefix="new "))
    learned.settle()
    assert learned.annotations("new cat/7") == ["cat"]
    assert changed_since(learned, before) == set()
    assert learned.stale_scores() == []


def test_a_tag_is_retrained_once_its_evidence_has_changed_enough(learned):
    before = learned.versions()
    learned.sql("insert into tagrel.user_tags values ('cat/20', 'cat')")
    learned.settle()
    assert changed_since(learned, before) == set()
    assert learned.column("select tag from tagrel.tag_status where stale") == ["cat"]
    # The count is back where it was, but two examples differ.
    learned.sql("delete from tagrel.user_tags where image_key = 'cat/0' and tag = 'cat'")
    learned.settle()
    assert changed_since(learned, before) == {"cat"}
    assert learned.column("select tag from tagrel.tag_status where stale") == []


def test_one_judgment_retrains_its_tag_and_rescores_no_other(learned):
    others = "select s.xmin::text from tagrel.scores s join tagrel._active_models using (entry_id) where tag <> 'dog'"
    before, written = learned.versions(), set(learned.column(others))
    learned.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    learned.step()  # the judged image itself is scored again
    written |= set(learned.column(others))
    learned.settle()
    assert changed_since(learned, before) == {"dog"}
    assert set(learned.column(others)) <= written
    assert learned.value("select id from tagrel.images where key = 'boat/25'") not in learned.value(
        "select positives from tagrel.models m join tagrel._active_models on model_id = m.id where tag = 'dog'"
    )


def test_readers_never_see_a_tag_half_rescored_or_missing(learned):
    learned.narrow_ranges()
    learned.sql("insert into tagrel.judgments values ('boat/25', 'dog', false)")
    dogs = "select image_key, score from tagrel.relevance where tag = 'dog' and image_key like 'dog/%' order by 1"
    seen, number = [learned.sql(dogs)], 0
    while learned.step():
        seen.append(learned.sql(dogs))
        assert learned.annotations("dog/29") == ["dog"]
        if (number := number + 1) < 14:  # an upload in each phase of the release
            learned.add_vectors(subjects(["dog"], each=1, tagged=0, seed=number, prefix=f"late {number} "))
            learned.step(), learned.step()
    assert seen[0] != seen[-1]
    assert all(scores in (seen[0], seen[-1]) for scores in seen)
    assert learned.stale_scores() == []
    assert learned.value("select count(distinct entry_id) from tagrel.scores") == len(learned.versions())


def test_the_same_examples_give_the_same_model(learned):
    learned.sql("select tagrel.retrain('dog')")
    learned.settle()
    blobs = "select blob from tagrel.models m join tagrel.tags t on t.id = tag_id where name = 'dog'"
    first, second = learned.column(blobs)
    assert bytes(first) == bytes(second)


def test_roll_back_and_prune(learned):
    scores = "select image_key, round(score::numeric, 3) from tagrel.relevance where tag = 'dog' order by 1"
    original = learned.sql(scores)
    learned.sql("insert into tagrel.user_tags select 'dog/' || n, 'dog' from generate_series(20, 29) n")
    learned.settle()
    assert learned.sql(scores) != original
    assert learned.value("select tagrel.roll_back('dog')") == 1
    learned.settle()
    assert learned.sql(scores) == original
    assert learned.value("select tagrel.prune_models(0)") == 1
    assert learned.sql("select version, state from tagrel.model_versions where tag = 'dog'") == [(1, "active")]


def test_a_clearly_worse_model_is_kept_but_not_activated(learned, monkeypatch):
    def learn_badly(collection, tag, recipe):
        outcome = real(collection, tag, recipe)
        np.random.default_rng(0).shuffle(outcome.held_out_scores)
        return outcome

    real = step.learn_tag
    monkeypatch.setattr(step, "learn_tag", learn_badly)
    learned.sql("select tagrel.retrain('dog')")
    learned.settle()
    versions = "select version, state from tagrel.model_versions where tag = 'dog' order by 1"
    assert learned.sql(versions) == [(1, "active"), (2, "rejected")]
    learned.sql("select tagrel.roll_back('dog', 2)")
    learned.settle()
    assert learned.sql(versions) == [(1, "retired"), (2, "active")]


def test_a_model_is_neither_held_back_nor_gated_for_obeying_judgments(service):
    images = subjects(("fruit", "laptop", "tart", "tree"), each=100, tagged=60)
    written = {"fruit": "apple", "laptop": "apple", "tart": "tart", "tree": "tree"}
    service.add_vectors({key: (vector, [written[tag] for tag in tags]) for key, (vector, tags) in images.items()})
    service.settle()
    service.sql("select tagrel.remove_field('subject')")  # one tag to an image is taken for a field
    service.settle()
    assert service.annotations("laptop/95") == ["apple"]
    before = service.versions()["apple"]
    judge = "insert into tagrel.judgments select :folder || n, 'apple', :verdict from generate_series(0, 15) n"
    service.sql(judge, folder="laptop/", verdict=False)
    service.sql(judge, folder="tart/", verdict=True)
    service.settle()
    assert service.versions()["apple"] == before + 1
    assert (service.annotations("laptop/95"), service.annotations("fruit/95")) == ([], ["apple"])


def test_only_a_loss_beyond_noise_is_clearly_worse():
    rng = np.random.default_rng(0)
    labels = np.arange(400) < 100
    good, as_good, bad = (labels * gap + rng.normal(size=400) for gap in (2, 2, 0.5))
    assert clearly_worse(labels, bad, good) == (pytest.approx(auc(good, labels)), True)
    assert not clearly_worse(labels, as_good, good)[1]
    assert not clearly_worse(labels, good, bad)[1]


def test_without_wordnet_it_goes_on_and_says_so_once(learned, monkeypatch, caplog):
    monkeypatch.setattr(collections, "load_wordnet", lambda: None)
    for _ in range(2):
        learned.sql("select tagrel.retrain('dog')")
        learned.settle()
    assert learned.versions()["dog"] == 3
    assert caplog.text.count("WordNet is not installed") == 1


def test_cancelled_training_changes_nothing(learned):
    before = learned.versions()
    assert learned.value("select tagrel.retrain()") == learned.value("select tagrel.cancel_retraining()") == 5
    learned.settle()
    assert learned.versions() == before


def test_a_damaged_blob_is_trained_again_while_the_rest_go_on(learned):
    learned.sql(
        "update tagrel.models set blob = set_byte(blob, 200, get_byte(blob, 200) # 1) "
        "where id = (select model_id from tagrel._active_models where tag = 'dog')"
    )
    learned.add_vectors(subjects(each=1, tagged=0, prefix="new "))
    learned.settle()
    assert learned.versions()["dog"] == 2
    assert [learned.annotations(f"new {subject}/0") for subject in ("dog", "cat")] == [["dog"], ["cat"]]
    assert learned.stale_scores() == []


def test_a_blob_from_a_later_release_is_refused_and_kept(learned):
    learned.sql("update tagrel.models set blob = set_byte(blob, 8, 99)")
    learned.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
    learned.settle()
    assert "grade tagrel" in learned.value("select blocked_by from tagrel.job_status where kind = 'score'")
    assert not learned.value("select bool_or(damaged) from tagrel.models")


def test_blocking_hides_a_tag_at_once_and_can_be_undone(learned):
    learned.sql("select tagrel.block_tag('DOG')")
    assert learned.sql("select * from tagrel.relevance where tag = 'dog'") == learned.annotations("dog/0") == []
    learned.settle()
    assert "dog" not in learned.versions()
    learned.sql("select tagrel.block_tag('dog', false)")
    learned.settle()
    assert learned.annotations("dog/29") == ["dog"]


def test_an_alias_lends_its_evidence(learned):
    learned.sql("insert into tagrel.user_tags select 'dog/' || n, 'Hund' from generate_series(20, 27) n")
    learned.sql("select tagrel.alias_tag('hund', 'dog')")
    learned.settle()
    assert learned.value("select owner_tags from tagrel.tag_status where tag = 'dog'") == 29
    assert learned.value("select user_tagged from tagrel.relevance where image_key = 'dog/20' and tag = 'dog'")
    assert learned.sql("select * from tagrel.search('{hund}')") == learned.sql("select * from tagrel.search('{dog}')")


def test_tags_are_learned_from_logs_alone(service):
    service.add_vectors(subjects(("car", "cat", "boat", "tree"), tagged=0))
    log = "insert into tagrel.{} select :prefix || n, :query, {} from generate_series(0, :last) n"
    service.sql(log.format("clicks", "n + 1"), prefix="car/", query="Red CARS", last=9)
    service.sql(log.format("clicks", "1"), prefix="car/", query="car", last=0)
    service.sql(log.format("clicks", "9"), prefix="tree/", query="carpet", last=3)
    service.sql(log.format("search_results", "4, 'Google'"), prefix="cat/", query="cats", last=9)
    service.sql(log.format("search_results", "16, 'other'"), prefix="cat/", query="a cat", last=0)
    service.settle()
    assert service.sql("select tag, clicked, searched from tagrel.tag_status order by 1") == [
        ("car", 10, 0),
        ("cat", 0, 10),
        ("red", 10, 0),
    ]
    assert "car" in service.annotations("car/29")
    assert service.annotations("cat/29") == ["cat"]
    strength = "select distinct strength from tagrel.evidence join tagrel.images on id = image_id where key = :key"
    assert sorted(service.column(strength, key="car/0")) == [1, 2]
    assert service.value(strength, key="cat/0") == 1 / 2 + 0.5 / 4


def test_the_words_of_a_phrase_tag_do_not_become_tags(learned):
    learned.sql("select tagrel.add_tag('Sailing Boat')")
    learned.sql("insert into tagrel.clicks select 'boat/' || n, 'old sailing boats' from generate_series(0, 9) n")
    learned.settle()
    clicked = learned.column("select tag from tagrel.tag_status where clicked > 0 order by 1")
    assert clicked == ["Sailing Boat", "old"]  # the longest match wins, so `boat` gets none of these clicks


def test_a_listed_vocabulary_learns_only_what_was_asked_for(learned):
    learned.configure(vocabulary="listed")
    learned.sql("select tagrel.add_tag('cat'), tagrel.add_tag('unicorn')")
    learned.settle()
    states = dict(learned.sql("select tag, state from tagrel.tag_status"))
    assert (states["cat"], states["dog"], states["unicorn"]) == ("ready", "unlisted", "unlearnable")
    assert set(learned.column("select tag from tagrel.annotations")) == {"cat"}


def test_selector_settings_annotate_again_without_training(learned):
    before = learned.versions()
    learned.configure(selector="top-k", top_k=3)
    learned.settle()
    counts = dict(learned.sql("select image_key, count(*) from tagrel.annotations group by image_key"))
    assert counts.pop("boat/25") == 2  # its wrong owner tag is a suspect, and a suspect is never an annotation
    assert set(counts.values()) == {3}
    assert (
        learned.sql("select image_id, tag from tagrel.annotations except select image_id, tag from tagrel.relevance")
        == []
    )
    learned.configure(max_tags=2)
    learned.settle()
    assert len(learned.annotations("dog/0")) == 2
    assert learned.versions() == before


@pytest.mark.parametrize("settings", [{"preset": "paper2013"}, {"preset": "paper2014", "fusion": "platt"}])
def test_the_papers_presets_run_within_a_tiny_memory_budget(learned, settings):
    learned.sql("insert into tagrel.clicks select 'dog/' || n, 'dogs' from generate_series(10, 24) n")
    learned.bench.scorers = Scorers(learned.engine, budget=10_000)
    learned.configure(**settings)
    learned.settle()
    assert (
        learned.value(
            "select details #>> '{recipe,kernel}' from tagrel.model_versions where tag = 'dog' and state = 'active'"
        )
        == "intersection"
    )
    assert learned.column("select left(image_key, 3) from tagrel.search('{dog}', max_rows => 15)") == ["dog"] * 15
    assert learned.stale_scores() == []


def test_a_collection_larger_than_the_sample_learns_from_all_its_examples(service, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLE", 100)
    service.add_vectors(subjects(each=100, tagged=10))
    service.settle()
    assert service.column("select cardinality(positives) from tagrel.models") == [10] * 4
    assert service.annotations("tree/99") == ["tree"]


def test_a_deleted_image_leaves_the_index_file(learned):
    def indexed():
        [state] = learned.home.glob("neighbours/*/state.npz")
        with np.load(state) as arrays:
            return arrays["ids"].tolist()

    learned.sql("select tagrel.retrain('dog')")
    learned.settle()
    gone = learned.value("select id from tagrel.images where key = 'cat/29'")
    assert gone in indexed()
    learned.sql("delete from tagrel.images where id = :id", id=gone)
    learned.settle()
    assert gone not in indexed()


def test_a_changed_vector_is_scored_again_and_a_deleted_one_waits(learned):
    vector = subject_vector("cat", np.random.default_rng(0)).tolist()
    learned.sql("update tagrel.user_vectors set vector = :vector where image_key = 'dog/29'", vector=vector)
    learned.sql("delete from tagrel.user_vectors where image_key = 'dog/28'")
    learned.settle()
    assert (learned.annotations("dog/29"), learned.annotations("dog/28")) == (["cat"], [])
    assert learned.value("select state from tagrel.image_status where image_key = 'dog/28'") == "waiting"


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        ("'{1,2}'", "has 2 numbers"),
        ("array_fill('NaN'::real, '{16}')", "NaN"),
        ("'{{1},{2}}'", "flat"),
        ("'{}'", "flat"),
    ],
)
def test_a_wrong_vector_fails_by_key(learned, vector, cause):
    learned.sql(f"update tagrel.user_vectors set vector = {vector} where image_key = 'dog/29'")
    learned.settle()
    [(key, error)] = learned.sql("select image_key, error from tagrel.failures")
    assert key == "dog/29"
    assert cause in error


def test_a_training_that_saw_an_images_old_pixels_does_not_accuse_its_new_ones(service):
    mistagged = subject_vector("dog", np.random.default_rng(0)), ["cat"]
    service.add_vectors(subjects(("dog", "cat"), each=60, tagged=40) | {"edited": mistagged})
    service.settle()
    suspects = "select image_key from tagrel.suspect_tags"
    assert service.column(suspects) == ["edited"]
    service.sql(
        "create table late as select h.* from tagrel.held_out_scores h join tagrel.images on id = image_id"
        " where key = 'edited'"
    )
    service.sql(
        "update tagrel.user_vectors set vector = (select vector from tagrel.user_vectors where image_key = 'cat/0')"
        " where image_key = 'edited'"
    )
    service.settle()
    assert service.sql("insert into tagrel.held_out_scores table late")  # as a training that began before the edit does
    assert (service.column(suspects), service.annotations("edited")) == ([], ["cat"])
    for model_id, image_id in service.sql("select model_id, image_id from late"):  # nor does it count in a comparison
        with service.engine.connect() as db:
            assert held_out_scores.substituted(db, model_id, np.array([image_id]), np.array([7.0])).tolist() == [7]
