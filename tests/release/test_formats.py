"""What a released version stored opens in this one. formats/make.py says how a format is frozen."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.schema import REVISIONS, upgrade
from tests.features import tiny_windows
from tests.pipeline.loading import load_rows
from tests.release.formats import pictures
from tests.release.formats.make import answers, scores
from tests.service import subjects

FORMATS = Path(__file__).with_name("formats")
DUMPS = sorted(FORMATS.glob("*.dump"))


def run(program, service, *arguments):
    url = service.environment["TAGREL_DATABASE_URL"]
    return subprocess.check_output([find_programs() / program, "--no-owner", "--dbname", url, *arguments], text=True)


def restore(service, dump):
    """Upgrades only if the dump's revision is not this one's, as for a user's database. Returns what it answered."""
    run("pg_restore", service, "--exit-on-error", dump)
    if dump.stem != REVISIONS[-1]:
        upgrade(service.engine, service.settings)
    return json.loads(dump.with_suffix(".json").read_text(encoding="utf-8"))


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def restored(request, new_service):
    with new_service(template="template0") as service:
        service.expected = restore(service, request.param)
        yield service


def test_the_first_release_is_among_them():
    assert DUMPS[0].stem == REVISIONS[0]


def test_it_answers_and_scores_as_it_did(restored):
    """Only a probability that now counts the owner's word may differ, and an owner's value is a field's value."""
    tagged = set(restored.column("select image_key from tagrel.user_tags"))
    before, now = restored.expected["answers"], answers(restored, restored.expected["answers"])

    def comparable(query, rows):
        if "item_values" in query:
            return [row[:-1] for row in rows]
        if "probability" not in query or "suspect_tags" in query:
            return rows
        return [[*row[:-1], None if row[0] in tagged else round(row[-1], 5)] for row in rows if row[-1] is not None]

    for query in before:
        if "tagrel.search(" in query:
            assert now[query]
            assert {key.split("/")[0] for key, _ in now[query]} == {key.split("/")[0] for key, _ in before[query]}
        else:
            assert comparable(query, now[query]) == comparable(query, before[query]), query
    fresh, judged = scores(restored), set(restored.column("select image_key from tagrel.judgments"))
    for pair, values in restored.expected["scores"].items():
        kept = 1 if pair.rpartition(" ")[0] in tagged | judged else 2
        assert fresh[pair][:kept] == pytest.approx(values[:kept], abs=1e-4), pair  # processors round differently
    assert restored.table("settings", "max_tags") == [{"setting": "max_tags", "value": "7"}]


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("with_pictures/*.dump")), ids=lambda dump: dump.stem)
def test_so_does_a_collection_with_windows_pages_and_a_catalogue(dump, new_service, monkeypatch):
    features = tiny_windows.install(monkeypatch)
    with new_service(template="template0", features=features) as service:
        expected = restore(service, dump)
        assert answers(service, expected["answers"]) == expected["answers"]
        assert scores(service) == {pair: pytest.approx(values, abs=1e-4) for pair, values in expected["scores"].items()}
        service.add_pictures({"new": pictures.small_scene("red", 1000)[0]})
        service.settle()
        assert service.column("select tag from tagrel.tag_boxes where image_key = 'new'") == ["berry"]


def test_tags_that_differed_in_an_emoji_selector_become_one(new_service):
    with new_service(template="template0") as service:
        run("pg_restore", service, "--exit-on-error", DUMPS[1])
        written = {"dog/1": "❤\ufe0f", "dog/2": "❤", "cat/1": "⛄\ufe0f", "cat/2": "☀\ufe0f", "cat/3": "☀"}
        for key, tag in written.items():
            service.sql("insert into tagrel.user_tags values (:key, :tag)", key=key, tag=tag)
            service.sql("select tagrel.add_tag(:tag)", tag=tag)
        service.sql("select tagrel.imply('⛄\ufe0f', 'winter'), tagrel.alias_tag('☀', '☀\ufe0f')")
        upgrade(service.engine, service.settings)
        service.settle()
        found = "select image_key from tagrel.search(array[:tag], owners_only => true) order by 1"
        assert [service.column(found, tag=tag) for tag in ("❤", "❤\ufe0f", "⛄", "winter", "☀")] == [
            *[["dog/1", "dog/2"]] * 2,
            *[["cat/1"]] * 2,
            ["cat/2", "cat/3"],
        ]


def test_it_goes_on_working(restored):
    restored.add_vectors(subjects(["cat"], each=1, tagged=0, prefix="new "))
    restored.sql("insert into photos values (2); select tagrel.retrain('dog'), tagrel.roll_back('cat', 1)")
    restored.settle()
    assert restored.annotations("new cat/0") == ["cat"]
    assert (restored.versions()["dog"], restored.versions()["cat"]) == (4, 1)
    assert restored.value("select state from tagrel.image_status where image_key = '2'") == "waiting"


def test_its_schema_is_that_of_a_fresh_database(restored, service):
    """So a change to the SQL cannot come without a revision."""

    def schema(database):
        # A restored database prints some expressions with other brackets, casts and names for constants, and each dump
        # has a random key.
        dump = run("pg_dump", database, "--schema-only", "--schema=tagrel")
        return re.sub(r"(?m)^\\.*|[()]|::\w+| AS text\b", "", dump).splitlines()

    assert schema(restored) == schema(service)


def test_an_upgrade_keeps_the_applications_views_and_the_work_that_was_under_way(new_service):
    with new_service(template="template0") as service:
        run("pg_restore", service, "--exit-on-error", DUMPS[0])
        # As the first release would leave it in the middle of a rollback, with a judgment that it has not learned from.
        service.sql(
            """
            create view mine as select image_key, tag, state
            from tagrel.tag_status join tagrel.annotations using (tag);
            update tagrel.models set state = 'staged' from tagrel.tags t
            where t.id = tag_id and name = 'cat' and version = 1;
            select tagrel._enqueue('rescore', array(select id from tagrel.images)), tagrel._enqueue('release');
            update tagrel.tags set changes = 1e6 where name = 'boat'
            """
        )
        before, mine = service.versions(), sorted(service.sql("table mine"))
        upgrade(service.engine, service.settings)
        assert sorted(service.sql("table mine")) == mine
        service.sql("select tagrel.remove_field('subject')")  # or every tag would be retrained, as a value of it
        service.settle()
        assert service.versions() == before | {"cat": 1, "boat": before["boat"] + 1}
        assert service.stale_scores() == service.stale_annotations() == []


def test_an_upgraded_collection_has_its_field_recognised(restored):
    restored.sql("select tagrel.retrain('dog')")
    restored.settle()
    assert restored.column("select field from tagrel.field_status where origin = 'recognised'") == ["subject"]
    assert restored.stale_scores() == restored.stale_annotations() == []


def test_an_upgrade_recalls_a_folders_choices_and_what_was_imported(new_service):
    with new_service(template="template0") as service:
        run("pg_restore", service, "--exit-on-error", DUMPS[1])
        service.sql(
            """
            insert into tagrel.roots values ('/a', 'a'), ('/b', 'b');
            insert into tagrel.images (key) values ('a/1'), ('b/1');
            insert into tagrel.files values ('a/1', 'a', '', :stamp, '{}'), ('b/1', 'b', '', '', '{}');
            insert into tagrel.judgments values ('a/1', 'cat', true), ('a/1', 'cat', false);
            insert into tagrel.clicks values ('a/1', 'cat', 2);
            insert into tagrel.click_imports values ('digest', 'a/1')
            """,
            stamp=repr((3, ["10:20"], "trip/1", None, ";")),
        )
        upgrade(service.engine, service.settings)
        listed = json.loads(service.run("roots", "--json").stdout)
        chosen = {row["name"]: row["choices"] for row in listed if row["name"]}
        assert chosen == {"a": "--list-separator ';' --folder-tags", "b": "--no-keywords"}
        assert load_rows(service, "judgments", "image,tag,relevant,reviewer\na/1,cat,1,Ann\n").added == 0
        assert load_rows(service, "clicks", "image,query,clicks\na/1,cat,2\nb/1,dog,1\n").added == 1
