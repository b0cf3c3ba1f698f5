import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tagrel_index.errors import SetupError
from tagrel_index.store.database import cluster as cluster_module
from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.schema import MIGRATIONS, REVISIONS, open_database, upgrade
from tests.service import subjects


def test_two_migrations_at_once_are_safe(new_service):
    with new_service(template="template0") as service, ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: upgrade(service.engine, service.settings), range(2)))
        assert service.value("table tagrel.alembic_version") == REVISIONS[-1]
        outside = "select relname from pg_class where relnamespace = 'public'::regnamespace"
        assert service.sql(outside) == []


def test_the_next_upgrade_can_clear_todays_views_and_functions_and_keeps_the_applications(learned):
    public = "select viewname from pg_views where schemaname = 'tagrel' and viewname !~ '^_'"
    for name in learned.column(public):
        learned.sql(f"create view public.{name} as table tagrel.{name}")
    learned.sql("create table photos (id text, path text); select tagrel.attach('photos', 'id', 'path')")
    learned.sql("create view public.dogs as select * from tagrel.search('{dog}')")
    kept = """
        select oid from pg_proc where pronamespace = 'tagrel'::regnamespace and proname !~ '^_'
        union select oid from pg_class where relnamespace = 'public'::regnamespace
        union select oid from pg_trigger order by 1
    """
    before = [learned.sql(query) for query in (kept, "table dogs", "table public.annotations order by 1, 3")]
    with learned.engine.begin() as db:
        db.connection.cursor().execute((MIGRATIONS / "clear.sql").read_text())
    upgrade(learned.engine, learned.settings)
    assert [learned.sql(query) for query in (kept, "table dogs", "table public.annotations order by 1, 3")] == before


def test_a_newer_schema_is_refused(service):
    service.sql("update tagrel.alembic_version set version_num = '9999'")
    with pytest.raises(SetupError, match="newer than this tagrel"):
        open_database(service.settings)


def test_missing_programs_give_the_command_that_installs_them(monkeypatch):
    monkeypatch.setattr(cluster_module, "PROGRAM_FOLDERS", ())
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match=r"install postgresql"):
        find_programs()


@pytest.mark.parametrize(
    ("programs", "version", "advice"),
    [(["pg_ctl", "initdb"], 17, "install postgresql"), (["pg_ctl", "initdb", "postgres"], 14, "This machine has 14")],
    ids=["Homebrew's libpq", "Ubuntu 22.04"],
)
def test_a_client_or_an_old_server_is_not_taken(monkeypatch, tmp_path, programs, version, advice):
    for name in programs:
        (tmp_path / name).write_text(f"#!/bin/sh\necho {name} '(PostgreSQL)' {version}.2\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(cluster_module, "PROGRAM_FOLDERS", ())
    monkeypatch.setattr(cluster_module.sys, "platform", "linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=advice):
        find_programs()


def test_dump_and_restore_give_a_working_service(learned, new_service):
    def url(service):
        return service.environment["TAGREL_DATABASE_URL"]

    learned.sql("create table photos (id text, path text); select tagrel.attach('photos', 'id', 'path')")
    programs = find_programs()
    dump = subprocess.run([programs / "pg_dump", "--format=custom", url(learned)], capture_output=True, check=True)
    with new_service(template="template0") as restored:
        subprocess.run([programs / "pg_restore", "--exit-on-error", "-d", url(restored)], input=dump.stdout, check=True)
        everything = "select * from tagrel.annotations order by 1, 3"
        assert restored.sql(everything) == learned.sql(everything)
        restored.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
        restored.sql("insert into photos values ('attached'); select tagrel.retrain('dog')")
        restored.settle()
        assert restored.annotations("new dog/0") == ["dog"]
        assert restored.versions()["dog"] == 2
        assert restored.value("select state from tagrel.image_status where image_key = 'attached'") == "waiting"


def test_a_stricter_isolation_is_refused_with_its_remedy(service):
    service.sql(f"alter database {service.engine.url.database} set default_transaction_isolation = serializable")
    assert "alter role current_user" in service.run("status", status=1).stderr
