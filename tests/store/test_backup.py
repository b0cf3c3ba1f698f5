import subprocess
from pathlib import Path

import pytest

from tagrel_index.errors import InputError, SetupError
from tagrel_index.store.attach import attachments
from tagrel_index.store.database import schema
from tagrel_index.store.database.backup import back_up, restore
from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.connection import autocommit, public_url
from tagrel_index.store.review import tokens
from tests.servers import PgBouncer
from tests.service import Service, subjects


def everything(service):
    tables = ("settings", "clicks", "user_tags", "judgments", "user_vectors", "tag_status")
    return service.results(), [sorted(service.sql(f"table tagrel.{table}"), key=repr) for table in tables]


@pytest.fixture
def full(learned):
    learned.sql("insert into tagrel.clicks values ('dog/1', 'dog', 3)")
    learned.sql("create table photos (id text, path text); select tagrel.attach('photos', 'id', 'path')")
    learned.configure(max_tags=7)
    learned.settle()
    return learned


def test_a_backup_is_restored_over_a_fresh_schema_and_goes_on_working(full, service, tmp_path):
    full.run("db", "backup", tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    assert "public.photos was attached" in service.run("db", "restore", tmp_path / "backup").stderr
    assert everything(service) == everything(full)
    with service.engine.connect() as db:
        assert schema.sign_of_damage(db) is None
    service.add_vectors(subjects(["dog"], each=1, tagged=0, prefix="new "))
    service.sql("select tagrel.retrain('cat')")
    service.settle()
    assert (service.annotations("new dog/0"), service.versions()["cat"]) == (["dog"], 2)


def test_a_restore_that_cannot_finish_changes_nothing(full, tmp_path):
    path = tmp_path / "backup"
    back_up(full.engine, path)
    full.sql("delete from tagrel.images where key = 'dog/0'")
    before, content = everything(full), path.read_bytes()
    with pytest.raises(InputError, match="--replace"):
        restore(full.engine, path, replace=False)
    for damaged, cause in (content[:-2000], "Nothing was changed"), (b"select 1;", "is not a file that"):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            restore(full.engine, tmp_path / "damaged", replace=True)
    full.sql("create view public.mine as table tagrel.annotations")
    with pytest.raises(InputError, match=r"public\.mine"):
        restore(full.engine, path, replace=True)
    assert everything(full) == before
    full.sql("drop view public.mine")
    restore(full.engine, path, replace=True)
    assert full.annotations("dog/0") == ["dog"]


def restore_and_upgrade(service, path):
    restore(service.engine, path, replace=True)
    schema.upgrade(service.engine, service.settings)


def test_a_restore_works_after_any_upgrades_and_restores(learned, tmp_path):
    before = everything(learned)
    back_up(learned.engine, tmp_path / "backup")
    for upgrades in (2, 0, 0):
        for _ in range(upgrades):
            schema.upgrade(learned.engine, learned.settings)
        restore_and_upgrade(learned, tmp_path / "backup")
        assert everything(learned) == before
        back_up(learned.engine, tmp_path / "backup")


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).parents[1].glob("release/formats/*.dump")), ids=lambda dump: dump.stem
)
def test_a_released_versions_dump_is_restored_and_can_be_backed_up_again(service, dump, tmp_path):
    service.sql("create table photos (id integer, path text)")  # the first release names its attached table by id
    restore_and_upgrade(service, dump)
    before = everything(service)
    assert "dog" in service.annotations("dog/0")
    back_up(service.engine, tmp_path / "backup")
    restore_and_upgrade(service, tmp_path / "backup")
    assert everything(service) == before


def test_a_restore_leaves_a_view_that_only_names_the_schema_and_signs_browsers_out(service, tmp_path):
    browser = service.client()
    browser.post("/sign-in", data={"token": browser.headers.pop("Authorization").split()[1]})
    service.sql("create view mine as select 'tagrel'::regnamespace::text")
    back_up(service.engine, tmp_path / "backup")
    assert browser.get("/api/v1/status").status_code == 200
    restore_and_upgrade(service, tmp_path / "backup")
    assert (service.value("table mine"), browser.get("/api/v1/status").status_code) == ("tagrel", 401)


def test_a_restore_does_not_bring_back_a_revoked_token(service, tmp_path):
    with autocommit(service.engine) as db:
        issued = {name: tokens.issue(db, name, "reader") for name in ("Ann", "Bob")}
        back_up(service.engine, tmp_path / "backup")
        tokens.revoke(db, "Ann")
        restore(service.engine, tmp_path / "backup", replace=True)
        assert [name for name, token in issued.items() if tokens.valid(db, token)] == ["Bob"]


def assert_followed(service, path_column):
    with autocommit(service.engine) as db:
        attachments.watch(db)
    service.settle()
    service.sql(f"insert into pictures (id, {path_column}) values ('2', '/2.jpg')")
    assert service.sql("select key, uri from tagrel.images order by 1") == [("1", "/1.jpg"), ("2", "/2.jpg")]
    assert service.column("select problem from tagrel.attachment_status") == [None]


@pytest.fixture
def renamed(colour_service):
    colour_service.sql(
        """
        create table photos (id text primary key, path text); insert into photos values ('1', '/1.jpg');
        select tagrel.attach('photos', 'id', 'path'); alter table photos rename to pictures
        """
    )
    return colour_service


def test_a_backup_finds_a_table_and_a_column_that_were_renamed(renamed, tmp_path):
    renamed.sql("alter table pictures rename path to place")
    back_up(renamed.engine, tmp_path / "backup")
    restore_and_upgrade(renamed, tmp_path / "backup")
    assert_followed(renamed, "place")


def test_a_whole_dump_finds_a_table_that_was_just_renamed(renamed, new_service):
    dump = subprocess.check_output([find_programs() / "pg_dump", public_url(renamed.engine)])
    with new_service(template="template0") as restored:
        subprocess.run([find_programs() / "psql", public_url(restored.engine)], input=dump, capture_output=True)
        assert_followed(restored, "path")


@pytest.mark.slow
def test_pgbouncers_other_clients_are_left_as_they_were(learned, cluster, tmp_path):
    def search_paths(count):
        """Open transactions each hold another of the pool's sessions."""
        connections = [pooled.engine.connect() for _ in range(count)]
        found = {db.exec_driver_sql("show search_path").scalar() for db in connections}
        for db in connections:
            db.close()
        return found

    back_up(learned.engine, tmp_path / "backup")
    usual = {learned.value("show search_path")}
    with (
        PgBouncer(cluster, learned.engine.url.database) as bouncer,
        Service(tmp_path, database_url=bouncer.url) as pooled,
    ):
        for sessions in (1, 2, 3, 4):
            assert search_paths(sessions) == usual
            with pytest.raises(SetupError, match="the server's own address"):
                back_up(pooled.engine, tmp_path / "pooled")
        restore_and_upgrade(pooled, tmp_path / "backup")
        assert (search_paths(5), pooled.annotations("dog/0")) == (usual, ["dog"])


def test_doctor_sees_a_dump_that_was_loaded_over_a_schema(full, service):
    dump = subprocess.check_output([find_programs() / "pg_dump", public_url(full.engine)])
    subprocess.run([find_programs() / "psql", public_url(service.engine)], input=dump, capture_output=True)
    assert "half restored" in service.run("doctor", status=1).stdout


def test_a_restore_that_was_cut_short_is_seen(full, new_service):
    dump = subprocess.check_output([find_programs() / "pg_dump", public_url(full.engine)])
    with new_service(template="template0") as service:
        cut = dump[: dump.rindex(b"ADD CONSTRAINT user_tags_image_key_fkey")]
        subprocess.run([find_programs() / "psql", public_url(service.engine)], input=cut, capture_output=True)
        with service.engine.connect() as db:
            assert "foreign keys are missing" in schema.sign_of_damage(db)
