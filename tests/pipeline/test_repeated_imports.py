"""Files of judgments and clicks that are imported again, as they were or after they have grown."""

import io

import pytest

from tagrel_index.formats.tables.output import write_rows
from tagrel_index.store.review import review_history
from tests.pipeline.loading import load_rows


@pytest.fixture
def service(service):
    service.sql("insert into tagrel.images (key) values ('a'), ('b')")
    return service


def judge(service, *rows, header="image,tag,relevant", **options):
    return load_rows(service, "judgments", "\n".join([header, *rows]), **options)


def answer(service, key="a"):
    return service.value(
        "select bool_and(relevant) from tagrel._latest_judgments where image_key = :key and name = 'cat'", key=key
    )


def history(service):
    sql = "select image_key, tag, relevant, reviewer, judged_at from tagrel.judgments order by image_key, id"
    return service.sql(sql)


SIGNED = "image,tag,relevant,reviewer,judged_at"


@pytest.mark.parametrize(
    "correction",
    [
        "insert into tagrel.judgments values ('a', 'Cat', false)",
        "update tagrel.judgments set relevant = false where image_key = 'a'",
        "delete from tagrel.judgments where image_key = 'a'",
    ],
)
@pytest.mark.parametrize("signature", [",,", ",Ann,", ",Ann,2020-01-02"])
def test_a_repeat_leaves_a_correction_alone(service, correction, signature):
    rows = [f"a,cat,1{signature}", f"b,cat,1{signature}"]
    judge(service, *rows, header=SIGNED)
    service.sql(correction)
    corrected = history(service)
    assert judge(service, *rows, header=SIGNED).added == 0
    assert (history(service), bool(answer(service))) == (corrected, False)
    assert judge(service, *rows, f"b,dog,1{signature}", header=SIGNED).added == 1


def test_a_corrected_row_is_counted_and_can_be_imported_again(service):
    judge(service, "a,cat,1", "b,cat,1")
    judge(service, "a,cat,0")
    service.sql("update tagrel.judgment_imports set reviewer = 'whoever ran the first import'")
    assert (judge(service, "a,cat,1", "b,cat,1").repeated, answer(service)) == (1, False)
    assert (judge(service, "a,cat,1", "b,cat,1", again=True).added, answer(service)) == (1, True)


def test_a_file_that_grows_may_change_its_mind_twice(service):
    rows = ["a,cat,1", "a,cat,0", "a,cat,1"]
    for length, expected in ((1, True), (2, False), (3, True), (2, True)):
        judge(service, *rows[:length])
        assert answer(service) is expected


def test_each_reviewer_is_kept_and_the_latest_answer_counts_whenever_it_is_imported(service):
    service.sql("insert into tagrel.judgments (image_key, tag, relevant, reviewer) values ('a', 'cat', false, 'Cy')")
    rows = ["a,cat,1,Bob,2021-05-06T07:08Z", "a,cat,0,Ann,2020-01-02T03:04Z", "b,cat,1,Bob,2021-05-06T07:08Z"]
    assert judge(service, *rows, "b,cat,0,Ann,2020-01-02T03:04Z", header=SIGNED).added == 4
    assert [reviewer for *_, reviewer, _ in history(service)] == ["Ann", "Bob", "Cy", "Ann", "Bob"]
    assert history(service)[0][-1].timestamp() == 1577934240
    assert (answer(service), answer(service, "b")) == (False, True)
    service.sql("insert into tagrel.judgments values ('b', 'cat', false)")
    assert answer(service, "b") is False


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_listed_judgments_come_back_as_they_were(service, form):
    service.sql(
        """
        insert into tagrel.judgments (image_key, tag, relevant, reviewer, judged_at) values
            ('a', 'cat', true, null, null), ('a', 'cat', false, 'Ann', now()), ('a', 'cat', true, 'Ann', now()),
            ('b', 'cat', true, '=Bob', now()), ('b', 'cat', false, 'Cy', '2020-01-01'), ('b', 'x; y', true, 'Cy', null)
        """
    )
    before, printed = history(service), io.StringIO()
    with service.engine.connect() as db:
        listed = review_history.listed(db, review_history.Filter())
        write_rows(["id", "image", "tag", "relevant", "reviewer", "judged_at", "box"], listed, printed, form)
    service.sql("delete from tagrel.judgments")
    assert [load_rows(service, "judgments", printed.getvalue()).added for _ in range(2)] == [6, 0]
    assert history(service) == before
    service.sql("delete from tagrel.judgment_imports")  # as in the collection that printed them
    assert load_rows(service, "judgments", printed.getvalue()).added == 0


def click(service, *rows, header="image,query,clicks", **options):
    """Import a log, and give the total of all clicks."""
    load_rows(service, "clicks", "\n".join([header, *rows]), **options)
    return service.value("select sum(clicks) from tagrel.clicks")


def test_a_log_that_has_grown_anywhere_counts_each_row_once(service):
    first = ["a,cat,1", "b,dog,10"]
    assert click(service, *first) == 11
    assert click(service, *first, "a,cat,1") == 12
    assert click(service, "b,cow,100", "a,cat,1", "a,cat,1", "b,dog,10") == 112
    assert click(service, *first) == 112


def test_a_new_days_log_adds_even_the_rows_that_an_earlier_one_had(service):
    monday, tuesday = ["a,cat,1", "b,dog,10"], ["a,cat,1", "b,dog,20"]
    click(service, *monday)
    assert click(service, *tuesday) == 32
    assert click(service, *monday, *tuesday, "a,cow,100") == 132
    assert click(service, *tuesday, again=True) == 153


def test_the_same_rows_on_another_day_are_another_log(service):
    totals = [click(service, f"a,cat,2026-03-0{day}", header="image,query,date") for day in (1, 2, 1, 2)]
    assert totals == [1, 2, 2, 2]


def test_a_mended_row_joins_its_log_and_deleted_clicks_can_be_imported_anew(service):
    assert click(service, "a,cat,1", "b,dog,ten", "b,cow,100", on_bad_row=lambda error: None) == 101
    mended = ["a,cat,1", "b,dog,10", "b,cow,100"]
    assert click(service, *mended) == 111
    service.sql("delete from tagrel.clicks where image_key = 'b'")
    assert click(service, *mended) == 111


def test_taking_back_a_judgment_that_got_a_new_id_still_finds_the_model_that_learned_it(learned):
    learned.sql(
        "insert into tagrel.judgments (image_key, tag, relevant, reviewer) values ('dog/25', 'dog', true, 'Cy')"
    )
    learned.sql("select tagrel.retrain('dog')")
    learned.settle()
    judge(learned, "dog/25,dog,0,Ann,2020-01-02", header=SIGNED)
    learned.sql("select tagrel.take_back('Cy')")
    assert learned.value("select count(*) from tagrel.models where taken_back") == 1
