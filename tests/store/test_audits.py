"""Audits, through SQL. The vectors are simulated, and an image's key says what it truly shows."""

from itertools import combinations

import numpy as np
import pytest
from sqlalchemy.exc import DBAPIError

from tests.service import products, subject_vector, subjects


@pytest.fixture(scope="module")
def _template(new_service):
    """100 suggestions of each of three tags. Half of the supposed boats are rafts, which look the same."""
    with new_service() as made:
        images = subjects(("dog", "cat", "boat"), each=120, tagged=20)
        made.add_vectors(
            {key.replace("boat", "raft") if key[-1] in "13579" else key: image for key, image in images.items()}
        )
        made.settle()
        return made.engine.url.database


@pytest.fixture
def audited(new_service, _template):
    with new_service(template=_template) as made:
        yield made


def answer(service, audit):
    """Answer from the truth until the audit knows."""
    while service.sql(
        """
        insert into tagrel.judgments (image_key, tag, relevant)
        select image_key, tag, starts_with(image_key, tag) from tagrel.audit_queue where audit_id = :id
        """,
        id=audit,
    ):
        pass


def standing(service, audit):
    return service.value("select to_jsonb(a) from tagrel.audits a where audit_id = :id", id=audit)


def certified(service):
    return set(service.sql("select image_key, tag from tagrel.certified"))


@pytest.fixture
def dogs(audited):
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'DOG')")
    answer(audited, audit)
    return audit


def test_an_audit_is_counted_once_however_many_rows_are_joined_to_it(audited, dogs):
    def verdicts_read(query):
        with audited.engine.begin() as db:
            db.exec_driver_sql("set local track_functions = 'pl'")
            calls = "select coalesce(pg_stat_get_xact_function_calls('tagrel._verdict'::regproc), 0)"
            before = db.exec_driver_sql(calls).scalar()
            db.exec_driver_sql(query).all()
            return db.exec_driver_sql(calls).scalar() - before

    joined = "select judged, pairs from tagrel.audits left join generate_series(1, 50) on true"
    assert verdicts_read(joined) == verdicts_read("select judged, pairs from tagrel.audits") > 0


def test_an_audits_lower_bound_is_worked_out_once_however_many_rows_are_joined_to_it(audited):
    answer(audited, audited.value("select tagrel.start_audit(0.9, tag => 'boat')"))
    with audited.engine.begin() as db:
        db.exec_driver_sql("set local track_functions = 'pl'")
        joined = "select state, low from tagrel.audits left join generate_series(1, 50) on true"
        [(state, low)] = set(db.exec_driver_sql(joined))
        calls = db.exec_driver_sql("select pg_stat_get_xact_function_calls('tagrel._proven_precision'::regproc)")
        assert (state, low < 0.9, calls.scalar()) == ("unreachable", True, 1)


def test_the_evidence_follows_a_worked_example(service):
    # The claim is that 3 of 10 are wrong. Right: 0.85 / 0.7. Wrong: a half. Right, with 2 of 8 left: 0.875 / 0.75.
    expected = (None, pytest.approx(0.85 / 0.7 * 0.5 * 0.875 / 0.75))
    assert service.sql("select * from tagrel._weigh_answers('{t,f,t}', 10, 3)") == [expected]
    # From an endless list, 90% takes as many right answers as make (0.95 / 0.9) ^ n reach 20.
    assert (
        service.value("select refuted_at from tagrel._weigh_answers(array_fill(true, '{99}'), 10000000, 1000001)") == 56
    )
    assert service.value("select tagrel._proven_precision(array_fill(true, '{56}'), 10000000)") == pytest.approx(
        0.9, abs=0.002
    )
    assert service.value("select tagrel._proven_precision('{}', 10)") == 0
    # One of five parts has to reach 100.
    of_five = "select refuted_at from tagrel._weigh_answers(array_fill(true, '{99}'), 10000000, 1000001, parts => 5)"
    assert service.value(of_five) == 86


@pytest.mark.parametrize(("pairs", "wrong"), [(30, 2), (24, 3), (16, 5)])
def test_a_true_claim_is_refuted_in_a_twentieth_of_all_orders_at_most(service, pairs, wrong):
    orders = [
        "{" + ",".join("f" if place in places else "t" for place in range(pairs)) + "}"
        for places in combinations(range(pairs), wrong)
    ]
    sql = """
        select count(refuted_at) / count(*)::real
        from unnest(:orders) o, tagrel._weigh_answers(o::boolean[], :pairs, :wrong)
    """
    assert service.value(sql, orders=orders, pairs=pairs, wrong=wrong) <= 0.05
    assert service.value(sql, orders=orders, pairs=pairs, wrong=pairs // 2 + 4) > 0.5  # and a false one mostly is


def test_an_audit_stops_early_and_certifies_what_it_did_not_ask_about(audited):
    suggested = set(
        audited.sql("select image_key, tag from tagrel.annotations except select image_key, tag from tagrel.user_tags")
    )
    versions = audited.versions()
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'DOG')")
    assert (standing(audited, audit)["state"], certified(audited)) == ("open", set())
    answer(audited, audit)
    audited.settle()
    found = standing(audited, audit)
    assert certified(audited) == {pair for pair in suggested if pair[1] == "dog"}
    assert (found["state"], found["estimate"], found["low"], found["pairs"]) == ("certified", 1, 0.9, 100)
    assert 29 <= found["judged"] == audited.value("select count(*) from tagrel.judgments") < 70
    assert found["threshold"] == pytest.approx(audited.value("select min(probability) from tagrel.certified"))
    assert audited.versions() == versions
    assert audited.value("select sum(judgments) from tagrel.tag_status") == 0


def test_a_target_out_of_reach_is_said_with_what_can_be_had(audited):
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'boat')")
    answer(audited, audit)
    found = standing(audited, audit)
    assert (found["state"], found["pairs"], certified(audited)) == ("unreachable", 0, set())
    assert 0.15 < found["low"] <= found["estimate"] < 0.8
    assert found["judged"] <= 64


def test_the_stated_precision_holds_where_it_is_barely_missed(audited):
    """Every seventh pair, by probability, is called wrong, so no threshold reaches 0.9."""
    order = audited.sql("select image_key, tag from tagrel.annotations order by probability desc")
    audited.sql(
        "create table wrong as select unnest(cast(:keys as text[])) as image_key",
        keys=[key for key, _ in [pair for pair in order if int(pair[0].split("/")[1]) >= 20][::7]],
    )
    states = []
    for seed in range(8):
        audit = audited.value("select tagrel.start_audit(0.9)")
        audited.sql("update tagrel.audit_records set seed = md5(:seed)::uuid", seed=str(seed))
        audited.sql("select tagrel.renew_audit(:id)", id=audit)
        while audited.sql(
            "insert into tagrel.judgments select image_key, tag, image_key not in (table wrong) from tagrel.audit_queue"
        ):
            pass
        states.append(standing(audited, audit)["state"])
        audited.sql("select tagrel.drop_audit(:id); delete from tagrel.judgments", id=audit)
    assert states.count("unreachable") >= 7


def test_skipping_a_card_proves_nothing_and_the_budget_ends_an_audit(audited):
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'dog', max_judgments => 80)")
    skipped = audited.value("select image_key from tagrel.audit_queue limit 1")
    sql = "insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue where image_key <> :key"
    while audited.sql(sql, key=skipped):
        pass
    assert standing(audited, audit)["state"] == "open"
    assert audited.column("select image_key from tagrel.audit_queue") == [skipped]
    short = audited.value("select tagrel.start_audit(0.9, tag => 'cat', max_judgments => 10)")
    answer(audited, short)
    assert [standing(audited, short)[name] for name in ("state", "judged")] == ["unreachable", 10]


def test_answers_that_come_after_the_audit_has_ended_do_not_train_either(audited):
    audit, versions = audited.value("select tagrel.start_audit(0.8, tag => 'cat')"), audited.versions()
    while queue := audited.sql("select image_key, tag from tagrel.audit_queue"):
        for key, tag in queue:
            audited.sql("insert into tagrel.judgments values (:key, :tag, true)", key=key, tag=tag)
    audited.settle()
    assert (standing(audited, audit)["state"], audited.versions()) == ("certified", versions)
    audited.sql("select tagrel.drop_audit(:id)", id=audit)
    audited.settle()
    assert audited.versions() == versions | {"cat": versions["cat"] + 1}


def test_a_new_model_outdates_a_certificate_and_renewing_it_reuses_the_answers(audited, dogs):
    judged = standing(audited, dogs)["judged"]
    audited.sql("select tagrel.retrain('cat')")
    audited.settle()
    assert standing(audited, dogs)["state"] == "certified"
    audited.sql("select tagrel.retrain('dog')")
    audited.settle()
    found = standing(audited, dogs)
    assert (found["state"], found["pairs"], found["low"], certified(audited)) == ("outdated", 0, None, set())
    audited.sql("select tagrel.renew_audit(:id)", id=dogs)
    assert [standing(audited, dogs)[name] for name in ("state", "judged", "pairs")] == ["certified", judged, 100]
    audited.sql("select tagrel.block_tag('dog')")
    assert not certified(audited)


def test_an_open_audit_moves_on_to_a_new_model(audited):
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'dog')")
    audited.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue")
    audited.sql("select tagrel.retrain('dog')")
    audited.settle()
    answer(audited, audit)
    assert standing(audited, audit)["state"] == "certified"


def test_later_uploads_are_not_certified_until_they_are_audited(audited, dogs):
    before, rng = certified(audited), np.random.default_rng(1)
    audited.configure(retrain_after_change=1000)
    audited.add_vectors({f"wolf/{number}": (subject_vector("dog", rng), []) for number in range(100)})
    audited.settle()
    assert audited.annotations("wolf/0") == ["dog"]
    assert certified(audited) == before
    audited.sql("select tagrel.renew_audit(:id)", id=dogs)
    assert (standing(audited, dogs)["state"], certified(audited)) == ("open", before)
    answer(audited, dogs)
    assert audited.sql("select batch, state from tagrel.audit_parts order by 1") == [
        (1, "certified"),
        (2, "unreachable"),
    ]
    assert certified(audited) == before


def test_a_pair_leaves_the_certificate_when_it_is_rejected_deleted_or_shows_something_else(audited, dogs):
    rejected, deleted, changed = audited.column(
        """
        select key from tagrel.audit_pairs join tagrel.images on id = image_id
        where key not in (select image_key from tagrel.judgments) order by lot desc limit 3
        """
    )
    audited.sql("insert into tagrel.judgments values (:key, 'dog', false)", key=rejected)
    audited.sql("delete from tagrel.images where key = :key", key=deleted)
    audited.sql("update tagrel.user_vectors set vector[1] = 0.5 where image_key = :key", key=changed)
    audited.until("not exists (select from tagrel.jobs where kind in ('describe', 'redescribe'))")
    assert len(certified(audited)) == standing(audited, dogs)["pairs"] == 97
    assert not {rejected, deleted, changed} & {key for key, _ in certified(audited)}
    audited.sql("delete from tagrel.images where key like 'dog/%' and id % 2 = 0 and key <> :key", key=rejected)
    left, found = certified(audited), standing(audited, dogs)
    assert 40 < len(left) == found["pairs"] < 55
    # The proof allows a tenth of the 99 that nobody rejected to be wrong, and they may all be among those left.
    assert (found["state"], found["low"]) == ("certified", pytest.approx(1 - 9.9 / len(left)))


def test_deleting_an_image_that_was_judged_takes_only_its_own_pair(audited, dogs):
    audited.configure(retrain_after_change=1000)
    before, gone = certified(audited), audited.column("select image_key from tagrel.judgments order by id limit 8")
    audited.sql("delete from tagrel.images where key = any (:keys)", keys=gone)
    audited.settle()
    assert certified(audited) == before - {(key, "dog") for key in gone}
    assert audited.sql("table tagrel.audit_queue") == []


def test_deleting_the_pictures_that_it_asks_about_does_not_help_an_audit(audited):
    audited.configure(retrain_after_change=1000)
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'boat')")
    while standing(audited, audit)["state"] == "open":
        audited.sql(
            "insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue where image_key ^@ tag"
        )
        audited.sql(
            "delete from tagrel.images where key in (select image_key from tagrel.audit_queue) and key ^@ 'raft'"
        )
        audited.settle()
    assert (standing(audited, audit)["state"], certified(audited)) == ("outdated", set())


def test_taking_the_answers_back_reopens_an_audit(audited, dogs):
    before = certified(audited)
    audited.sql("select tagrel.take_back(min(reviewer)) from tagrel.judgments")
    assert (standing(audited, dogs)["state"], certified(audited)) == ("open", set())
    answer(audited, dogs)
    assert certified(audited) == before
    audited.sql("truncate tagrel.judgments")
    audited.settle()
    assert (standing(audited, dogs)["state"], certified(audited)) == ("open", set())


def test_a_judgment_does_not_wait_for_a_colleague_and_still_counts(audited):
    audit = audited.value("select tagrel.start_audit(0.9, tag => 'dog')")
    say_yes = "insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"
    with audited.engine.begin() as colleague:
        colleague.exec_driver_sql(say_yes + " limit 1")
        audited.sql("set local lock_timeout = '5s';" + say_yes + " offset 1")
    audited.settle()
    assert audited.value("select judged from tagrel.audit_parts") == standing(audited, audit)["judged"] == 24


def test_a_certificate_stays_when_it_is_renewed_or_another_audit_is_dropped(audited, dogs):
    before, versions = certified(audited), audited.versions()
    audited.sql("select tagrel.renew_audit(:id)", id=dogs)
    assert (standing(audited, dogs)["state"], certified(audited)) == ("certified", before)
    failed = audited.value("select tagrel.start_audit(0.99, max_judgments => 40)")
    answer(audited, failed)
    assert standing(audited, failed)["state"] == "unreachable"
    audited.sql("select tagrel.drop_audit(:id)", id=failed)
    audited.settle()
    assert (certified(audited), audited.versions()) == (before, versions)
    audited.sql("select tagrel.drop_audit(:id)", id=dogs)
    audited.settle()
    assert audited.versions()["boat"] == versions["boat"] + 1


def test_a_judgment_weighs_no_finished_audit_again(audited, dogs):
    with audited.engine.begin() as db:
        db.exec_driver_sql("set local track_functions = 'pl'")
        calls = "select coalesce(pg_stat_get_xact_function_calls('tagrel._climb'::regproc), 0)"
        before = db.exec_driver_sql(calls).scalar()
        db.exec_driver_sql("insert into tagrel.judgments select image_key, tag, true from tagrel.certified")
        assert db.exec_driver_sql(calls).scalar() == before
        db.exec_driver_sql("update tagrel.judgments set relevant = false")
        assert db.exec_driver_sql(calls).scalar() == before + 1


def test_an_audit_covers_only_the_chosen_images(audited):
    keys = [f"cat/{number}" for number in range(10, 50)]
    answer(audited, audited.value("select tagrel.start_audit(0.8, among => :keys)", keys=[*keys, "no such key"]))
    answer(audited, audited.value("select tagrel.start_audit(0.8, key_prefix => 'dog/3')"))
    assert certified(audited) == {(key, "cat") for key in keys[10:]} | {(f"dog/3{digit}", "dog") for digit in range(10)}


def test_a_weak_field_leaves_the_others_certified(shop, client_of):
    audit = shop.value("select tagrel.start_audit(0.8)")
    while shop.sql("insert into tagrel.judgments select image_key, tag, tag ^@ 'type' from tagrel.audit_queue"):
        pass
    parts = client_of(shop).get(f"/api/v1/audits/{audit}/parts").json()["results"]
    assert [(part["field"], part["state"]) for part in parts] == [("colour", "unreachable"), ("type", "certified")]
    assert [standing(shop, audit)[name] for name in ("state", "pairs", "max_judgments")] == ["certified", 36, 300]
    assert {tag.split(":")[0] for _, tag in certified(shop)} == {"type"}
    assert client_of(shop).get(f"/audit?id={audit}").text.count("Precision against coverage") == 2


def test_a_corrected_title_takes_the_old_value_out_of_every_certificate(service):
    images = products(each=12, tagged=7)
    for key in [key for key in images if key.startswith("red/hat")][7:]:  # pictures that could be either
        images[key] = (images[key][0] + images[key.replace("red", "blue")][0]) / 2, []
    service.add_vectors(images)
    service.sql("insert into tagrel.captions select key, translate(key, '/0123456789', ' ') from tagrel.images")
    service.settle()
    service.configure(retrain_after_change=1000)

    def colours_after_an_audit():
        service.sql("select tagrel.start_audit(0.5, field => 'colour')")
        while service.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue limit 1"):
            pass
        return service.sql("select distinct image_key, tag from tagrel.certified where image_key ~ '^red/hat/'")

    service.sql("alter table tagrel.audit_records alter seed set default md5('')::uuid")
    before = colours_after_an_audit()
    judged = service.column("select image_key from tagrel.judgments")
    corrected = {key for key, tag in before if tag == "colour:red" and key not in judged}
    assert corrected
    service.sql("update tagrel.captions set text = 'blue hat' where image_key = any (:keys)", keys=list(corrected))
    service.settle()
    assert {tag for key, tag in certified(service) if key in corrected} == set()
    assert {tag for key, tag in colours_after_an_audit() if key in corrected} == {"colour:blue"}


def test_a_field_is_audited_by_its_values(shop):
    audit = shop.value("select tagrel.start_audit(0.8, field => 'Type')")
    while shop.sql("insert into tagrel.judgments select image_key, tag, true from tagrel.audit_queue"):
        pass
    assert standing(shop, audit)["pairs"] == 36
    assert {tag.split(":")[0] for _, tag in certified(shop)} == {"type"}
    exported = shop.table("export", "fields", "--certified")
    assert {(row["image"], row["tag"]) for row in exported} == certified(shop)


def test_a_request_that_cannot_be_met_says_why(audited):
    audited.sql("insert into tagrel.judgments select key, 'cat', key like 'cat%' from tagrel.images")
    for arguments, cause in {
        "95": "from 0.5 to 0.995",
        "'nan'": "from 0.5 to 0.995",
        "0.9, 'horse'": "has no model",
        "0.9, field => 'size'": "no field 'size'",
        "0.9, 'dog', 'size'": "not both",
        "0.9, max_judgments => 1": "from 10 to",
        "0.9, 'cat'": "no suggestions",
        "0.9, among => '{}'": "no suggestions",
        "0.9, standing => true, among => '{dog/50}'": "no list of keys",
    }.items():
        with pytest.raises(DBAPIError, match=cause):
            audited.sql(f"select tagrel.start_audit({arguments})")
    assert audited.sql("table tagrel.audits") == []


def test_an_audit_runs_over_http_and_from_the_command_line(audited, client_of):
    client = client_of(audited)
    cats = audited.value("select count(*) from tagrel.image_tags where tag = 'cat' and shown and source = 'model'")
    assert 95 <= cats <= 100
    assert "Audit 1, of the tag cat, is open" in audited.run("audits", "start", 0.9, "--tag", "cat").stdout
    page = client.get("/audit?id=1").text
    assert "cat/" in page
    assert "figure" not in page
    while queue := client.get("/api/v1/audits/1/queue").json()["results"]:
        assert queue[0].keys() == {"image", "tag"}
        client.post("/api/v1/judgments", json=[pair | {"relevant": True} for pair in queue])
    assert client.get("/api/v1/audits/1").json()["summary"].startswith(f"{cats} of {cats} suggestions are certified")
    curve = client.get("/api/v1/audits/1/curve").json()["results"]
    assert (curve[-1]["pairs"], {point["proven"] for point in curve}) == (cats, {True})
    assert "Precision against coverage" in client.get("/audit?id=1").text
    over_http = {(pair["image"], pair["tag"]) for pair in client.get("/api/v1/certified?limit=1000").json()["results"]}
    exported = {(row["image"], row["tag"]) for row in audited.table("export", "annotations", "--certified")}
    assert over_http == exported == certified(audited)
    assert client.post("/api/v1/audits/1/renew").json()["state"] == "certified"
    assert [client.delete("/api/v1/audits/1").status_code for _ in range(2)] == [204, 404]
    assert client.post("/api/v1/audits", json={"min_precision": 2}).status_code == 422
