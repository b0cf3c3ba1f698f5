import subprocess

import pytest

from tagrel_index.errors import InputError
from tagrel_index.store.database import schema
from tagrel_index.store.database.backup import back_up, restore
from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.connection import public_url
from tests.service import subjects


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
