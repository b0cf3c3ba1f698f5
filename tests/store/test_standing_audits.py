"""Standing audits. The vectors are simulated, and an image's key says what it truly shows."""

from math import exp

import numpy as np
import pytest

from tests.service import simulated_product, subject_vector, subjects
from tests.store.test_audits import answer, certified, standing


@pytest.fixture(scope="module")
def _template(new_service):
    """Audit 1 stands for the tag dog. It has certified the first 20 suggestions, and then 100 uploads."""
    with new_service() as made:
        made.add_vectors(subjects(("dog", "cat", "boat"), each=40, tagged=20))
        made.settle()
        made.configure(retrain_after_change=1000)
        made.sql("alter table tagrel.audit_records alter seed set default md5('')::uuid")
        answer(made, made.value("select tagrel.start_audit(0.9, tag => 'dog', standing => true)"))
        upload(made, "dog first", 100)
        answer(made, 1)
        return made.engine.url.database


@pytest.fixture
def stream(new_service, _template):
    with new_service(template=_template) as made:
        yield made


def upload(service, folder, count, looks_like="dog"):
    """Returns the pairs that would call them dogs."""
    rng = np.random.default_rng(list(folder.encode()))
    images = {f"{folder}/{number}": (subject_vector(looks_like, rng), []) for number in range(count)}
    service.add_vectors(images)
    service.settle()
    return {(key, "dog") for key in images}


def test_the_evidence_of_a_run_follows_a_worked_example(service):
    # 1 of 10 checks among 200 pairs is wrong, then 2 of 25 among 100, then 3 of 7 that are all checked.
    sizes = [2 ** (-size / 2) for size in range(1, 25)]
    expected = sum((1 - 20 * c) * (1 - 4 * c) ** 2 * exp(31 * c) for c in sizes if 20 * c < 1) / 24
    stakes = (
        "tagrel._stake_on_round(tagrel._stake_on_round(tagrel._stake_on_round(null, 200, 10, 1), 100, 25, 2), 7, 7, 3)"
    )
    assert service.value(f"select tagrel._run_evidence({stakes}, 31)") == pytest.approx(expected)


@pytest.mark.parametrize("wrong", [[20] * 20, [0] * 10 + [60] * 10], ids=["steady", "drifting"])
def test_a_run_refutes_the_true_number_of_hidden_errors_in_a_twentieth_of_all_draws_at_most(service, wrong):
    """Rounds of 200 pairs get 40 checks each, and the test is tried after every one."""
    found = np.random.default_rng(0).hypergeometric(wrong, 200 - np.array(wrong), 40, size=(150, len(wrong)))
    sql = """
        with recursive runs (run, round, stakes, hidden) as (
            select run, 0, null::float8[], 0 from generate_series(1, 150) run
            union all
            select run, round + 1, tagrel._stake_on_round(stakes, 200, 40, found), hidden + (:wrong)[round + 1] - found
            from runs, lateral (select (:found)[run][round + 1]) own (found) where round < 20)
        select count(distinct run) filter (where tagrel._run_evidence(stakes, hidden) >= 20) / 150.0,
            count(*) filter (where round = 20 and tagrel._run_evidence(stakes, 2 * hidden) >= 20) / 150.0
        from runs
    """
    [(true_refuted, double_refuted)] = service.sql(sql, wrong=wrong, found=found.tolist())
    assert true_refuted <= 0.05
    assert double_refuted > 0.8


def test_later_uploads_join_after_fewer_and_fewer_checks(stream):
    versions, judged = stream.versions(), standing(stream, 1)["judged"]
    assert len(certified(stream)) == 120
    for folder, checks in ("dog second", 45), ("dog third", 30):
        before, pairs = certified(stream), upload(stream, folder, 100)
        assert (certified(stream), standing(stream, 1)["waiting"]) == (before, 100)
        answer(stream, 1)
        judged += checks
        assert certified(stream) == before | pairs
        assert [standing(stream, 1)[name] for name in ("state", "judged", "waiting")] == ["certified", judged, 0]
    stream.settle()
    assert stream.versions() == versions


def test_a_few_uploads_wait_for_more_or_for_a_renewal(stream):
    pairs = upload(stream, "dog few", 10)
    stream.sql("delete from tagrel.images where key = 'dog few/0'")
    stream.settle()
    assert (stream.sql("table tagrel.audit_queue"), standing(stream, 1)["waiting"]) == ([], 9)
    stream.sql("select tagrel.renew_audit(1)")
    answer(stream, 1)
    assert pairs - certified(stream) == {("dog few/0", "dog")}


def test_uploads_that_only_look_right_are_refused_and_good_ones_earn_it_again(stream, client_of):
    before, client = certified(stream), client_of(stream)
    upload(stream, "wolf", 80)
    assert "Spot checks are due" in client.get("/audits").text
    assert "answer the spot checks" in client.get("/overview").text
    assert "wolf/" in client.get("/audit?id=1").text
    answer(stream, 1)
    found = client.get("/api/v1/audits/1").json()
    assert (found["state"], found["refused"], certified(stream)) == ("drifted", 80, before)
    assert found["summary"].startswith("The latest suggestions are too often wrong")
    stream.sql("select tagrel.renew_audit(1)")
    pairs = upload(stream, "dog again", 80)
    answer(stream, 1)
    assert (standing(stream, 1)["state"], certified(stream)) == ("certified", before | pairs)


def test_after_two_refusals_it_waits_for_more_before_it_asks_again(stream):
    for folder in "wolf", "fox", "jackal":
        upload(stream, folder, 80)
        answer(stream, 1)
    assert [standing(stream, 1)[name] for name in ("state", "refused", "waiting")] == ["drifted", 160, 80]


def test_a_long_good_run_does_not_carry_a_bad_round(stream):
    # As if a million pairs had been proven without an error, which leaves room for any number of wolves.
    stream.sql("update tagrel.audit_rounds set run.pairs = 1000000")
    good = upload(stream, "dog second", 80)
    assert stream.value("select count(*) from tagrel.audit_queue") == 3
    answer(stream, 1)
    before = certified(stream)
    upload(stream, "wolf", 80)
    answer(stream, 1)
    assert good <= before == certified(stream)
    assert standing(stream, 1)["state"] == "drifted"


@pytest.mark.parametrize(("is_right", "state"), [(True, "certified"), (False, "drifted")], ids=["better", "worse"])
def test_a_new_model_has_to_earn_its_suggestions_and_the_old_ones_stay(stream, is_right, state):
    """The new model takes cats for dogs too, and the reviewers agree or do not."""
    before = certified(stream)
    stream.sql(
        """
        delete from tagrel.user_tags where tag = 'cat';
        insert into tagrel.user_tags select key, 'dog' from tagrel.images where key ~ '^cat/|^dog first';
        select tagrel.retrain('dog')
        """
    )
    stream.settle()
    pairs = upload(stream, "new", 100, looks_like="cat")
    assert stream.versions()["dog"] > 1
    assert (standing(stream, 1)["waiting"], certified(stream)) == (100, before)
    while stream.sql("insert into tagrel.judgments select image_key, tag, :yes from tagrel.audit_queue", yes=is_right):
        pass
    assert (standing(stream, 1)["state"], certified(stream)) == (state, before | pairs if is_right else before)


@pytest.mark.parametrize("change", ["restrict_tag('cat', 'search_only')", "block_tag('cat')"])
def test_an_open_round_stops_asking_about_a_tag_that_is_no_longer_proposed(stream, change):
    stream.sql("select tagrel.drop_audit(1)")
    answer(stream, audit := stream.value("select tagrel.start_audit(0.9, standing => true)"))
    before, rng = certified(stream), np.random.default_rng(0)
    stream.add_vectors({f"{tag} new/{n}": (subject_vector(tag, rng), []) for n in range(60) for tag in ("cat", "boat")})
    stream.settle()
    assert set(stream.column("select tag from tagrel.audit_queue")) == {"cat", "boat"}
    stream.sql(f"select tagrel.{change}")
    stream.settle()
    assert set(stream.column("select tag from tagrel.audit_queue")) == {"boat"}
    answer(stream, audit)
    assert certified(stream) - before == {(f"boat new/{number}", "boat") for number in range(60)}


@pytest.mark.parametrize("way", ["rollback", "judgments"])
def test_a_model_that_would_withdraw_the_certified_pairs_waits_until_a_person_asks_for_it(stream, way):
    before, version = certified(stream), stream.versions()["dog"]
    stream.sql(
        """
        update tagrel.user_tags set tag = case tag when 'dog' then 'cat' else 'dog' end where tag in ('dog', 'cat');
        select tagrel.retrain('dog')
        """
    )
    stream.settle()
    assert (stream.versions()["dog"], certified(stream)) == (version, before)
    ((held, reason),) = stream.sql(
        "select version, reason from tagrel.model_versions where tag = 'dog' and state = 'rejected'"
    )
    assert f"it would withdraw {len(before)} pairs" in reason
    if way == "rollback":
        stream.sql("select tagrel.roll_back('dog', :version)", version=held)
    else:
        stream.sql("insert into tagrel.judgments select key, 'dog', false from tagrel.images where key ~ '^dog/.$'")
    stream.settle()
    assert stream.versions()["dog"] > version
    assert certified(stream) <= set(stream.sql("select image_key, tag from tagrel.judgments where relevant")) < before


def test_a_field_is_held_back_as_a_whole_and_only_by_a_standing_audit(shop):
    def swap_red_and_blue():
        shop.sql(
            """
            update tagrel.user_tags set tag = case tag when 'colour:red' then 'colour:blue' else 'colour:red' end
            where tag in ('colour:red', 'colour:blue');
            select tagrel.retrain('colour:red')
            """
        )
        shop.settle()

    audit = shop.value("select tagrel.start_audit(0.8, field => 'colour', standing => true)")
    while shop.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"):
        pass
    before, versions = certified(shop), shop.versions()
    swap_red_and_blue()
    assert (certified(shop), shop.versions()) == (before, versions)
    assert before
    shop.sql("select tagrel.drop_audit(:id), tagrel.retrain('colour:red')", id=audit)
    shop.settle()
    assert shop.versions()["colour:red"] > versions["colour:red"]


def test_taking_back_a_rounds_answers_withdraws_it_and_those_after_it(stream):
    upload(stream, "dog second", 100)
    answer(stream, 1)
    before = certified(stream)
    stream.sql("delete from tagrel.judgments where image_key ^@ 'dog first'")
    assert {key.split("/")[0] for key, _ in certified(stream)} == {"dog"}
    answer(stream, 1)
    assert certified(stream) == before


def test_a_forgotten_tag_is_not_asked_about_again_and_the_others_stay_certified(learned):
    learned.configure(retrain_after_change=1000)
    answer(learned, audit := learned.value("select tagrel.start_audit(0.6, standing => true)"))
    upload(learned, "dog later", 6)
    upload(learned, "cat later", 6, looks_like="cat")
    learned.sql("select tagrel.renew_audit(:id)", id=audit)
    answer(learned, audit)
    others = {(key, tag) for key, tag in certified(learned) if tag != "dog"}
    assert ("cat later/0", "cat") in others
    assert learned.value("select tagrel.forget_tag('dog')") is True
    for _ in "at once", "once the workers are done":
        assert (learned.sql("table tagrel.audit_queue"), certified(learned)) == ([], others)
        learned.settle()


def test_a_weak_field_stays_out_of_the_rounds(shop):
    def answer_that_only_types_are_right():
        while shop.sql("insert into tagrel.judgments select image_key, tag, tag ^@ 'type' from tagrel.audit_queue"):
            pass

    shop.configure(retrain_after_change=1000)
    shop.sql("select tagrel.start_audit(0.85, standing => true)")
    answer_that_only_types_are_right()
    before, rng = certified(shop), np.random.default_rng(0)
    shop.add_vectors(images := {f"new/{n}": (simulated_product("red", "boot", rng), []) for n in range(80)})
    shop.settle()
    answer_that_only_types_are_right()
    assert certified(shop) - before == {(key, "type:boot") for key in images}


def test_it_stands_for_a_prefix_with_fields_items_and_parents(shop, tmp_path, client_of):
    def add(folder, count):
        rng = np.random.default_rng(count)
        shop.add_vectors({f"{folder}/{n}": (simulated_product("red", "boot", rng), []) for n in range(count)})
        shop.sql("update tagrel.images set item = 'pair ' || id / 2 where key ^@ :folder", folder=folder)
        shop.settle()

    def say_yes():
        while shop.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"):
            pass

    shop.sql("select tagrel.imply('type:boot', 'footwear'), tagrel.imply('type:sandal', 'footwear')")
    add("new/first", 5)
    shop.configure(retrain_after_change=1000)
    started = shop.run("audits", "start", 0.8, "--standing", "--key-prefix", "new/").stdout
    assert "of all suggestions under new/, is open" in started
    say_yes()
    add("other", 3)
    add("new/later", 80)
    say_yes()
    suggested = shop.sql("select image_key, tag from tagrel.annotations where image_key ^@ 'new/'")
    assert {tag for _, tag in suggested} >= {"colour:red", "type:boot"}
    assert certified(shop) == set(suggested)
    # A no to the parent is a no to the boot, until it is taken back.
    key = shop.value(
        "select min(image_key) from tagrel.certified where image_key not in (select image_key from tagrel.judgments)"
    )
    shop.sql("insert into tagrel.judgments values (:key, 'footwear', false)", key=key)
    assert {tag for image, tag in certified(shop) if image == key} == {"colour:red"}
    shop.sql("delete from tagrel.judgments where image_key = :key", key=key)
    assert certified(shop) == set(suggested)

    (keys := tmp_path / "keys.txt").write_text("other/0\nother/1\n")
    assert "for 2 chosen images" in shop.run("audits", "start", 0.8, "--among", keys).stdout
    asked = {"min_precision": 0.8, "among": ["other/2"], "key_prefix": "other"}
    assert client_of(shop).post("/api/v1/audits", json=asked).json()["among"] == 1
