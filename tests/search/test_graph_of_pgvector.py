"""A server with pgvector beside the tests' usual one, which may be older: replication, backups and a refusal.

While these tests run, the programs of the server with pgvector come first on the path.
"""

import subprocess

import pytest

from tagrel_index.store.database import schema
from tagrel_index.store.database.backup import back_up, restore
from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.connection import autocommit, public_url
from tests.service import eventually, subjects

TABLES = "select oid::regclass::text from pg_class where relkind in ('r', 'p') order by 1"
NEAREST = "select image_key from tagrel.similar_images('dog/0', 5)"


@pytest.fixture
def host(with_pgvector):
    """A database in which 200 vectors are enough for a graph."""
    with with_pgvector.copy("host") as service:
        service.sql("create or replace function tagrel._vectors_for_a_graph() returns integer immutable return 200")
        yield service


def fill(service):
    service.add_vectors(subjects(each=50, tagged=0))
    service.settle()


def test_a_host_that_lists_the_extension_and_refuses_it_is_searched_without(host):
    host.sql(
        """
        create function refuse() returns event_trigger language plpgsql
            as 'begin raise feature_not_supported using message = ''it is not allow-listed''; end';
        create event trigger refuse on ddl_command_start when tag in ('CREATE EXTENSION') execute function refuse()
        """
    )
    fill(host)
    assert host.sql("table tagrel.failures") == host.sql("table tagrel.graphed_sets") == []
    assert [key[:3] for key in host.column(NEAREST)] == ["dog"] * 5


def test_the_graph_of_a_set_that_is_gone_goes_too(host):
    fill(host)
    host.configure(features="vectors:next")
    host.sql("update tagrel.user_vectors set vector = vector[1 : 8]")
    host.settle()
    assert host.column("select distinct feature_set_id from tagrel.graph") == [2]
    assert host.column("select indexname from pg_indexes where indexname ~ 'unit'") == ["graph_set2_unit_idx"]


def test_a_whole_dump_with_a_graph_is_restored_on_a_server_without_pgvector(host, service, tmp_path):
    fill(host)
    assert host.value("select tagrel._has_graph(1)")
    # Earlier versions kept a graph in a table like this one.
    host.sql("create table tagrel.graph_1 (image_id bigint primary key, unit halfvec(16))")
    dump = [find_programs() / "pg_dump", "--format=custom", "--file", tmp_path / "dump", public_url(host.engine)]
    subprocess.run(dump, check=True)
    restore(service.engine, tmp_path / "dump", replace=False)
    schema.upgrade(service.engine, service.settings)
    service.settle()
    assert service.column(NEAREST) == host.column(NEAREST)
    assert service.sql("table tagrel.failures") == []


def test_a_backup_goes_to_another_version_and_back(learned, host, tmp_path):
    before, path = learned.results(), tmp_path / "backup"
    for source, target in (learned, host), (host, learned):
        back_up(source.engine, path)
        version = source.value("show server_version_num")[:2]
        subprocess.run([find_programs(version) / "pg_restore", "--list", path], check=True, capture_output=True)
        source.sql("truncate tagrel.images cascade")
        restore(target.engine, path, replace=True)
        schema.upgrade(target.engine, target.settings)
        assert target.results() == before


def test_a_subscriber_to_all_tables_keeps_receiving_the_applications_rows(host, new_service, caplog):
    with new_service(template="template0") as subscriber, autocommit(subscriber.engine) as db:
        for side in host, subscriber:
            side.sql("create table orders (id integer primary key)")
        host.sql("drop schema tagrel cascade; create publication everything for all tables")
        source = f"host={host.engine.url.query['host']} user=tagrel dbname=host"
        db.exec_driver_sql(f"create subscription s connection '{source}' publication everything")
        try:
            schema.upgrade(subscriber.engine, subscriber.settings)
            schema.upgrade(host.engine, host.settings)
            assert "Run `tagrel db upgrade` on each subscriber" in caplog.text
            tables = host.column(TABLES)
            host.sql("create or replace function tagrel._vectors_for_a_graph() returns integer immutable return 200")
            fill(host)
            assert host.value("select count(*) from tagrel.graph") == 200
            host.sql("insert into tagrel.clicks values ('dog/1', 'dog'); delete from tagrel.images where key = 'dog/1'")
            host.settle()
            host.sql("insert into orders values (1)")
            eventually(lambda: subscriber.column("table orders") == [1], 30)
            assert (host.column(TABLES), host.sql("table tagrel.failures")) == (tables, [])
        finally:
            db.exec_driver_sql("drop subscription s")
