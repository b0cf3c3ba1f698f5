"""A process has few connections, so an outage must not cost it one, whenever it strikes."""

from contextlib import suppress

import pytest
from sqlalchemy import Engine

from tagrel_index.store.database.connection import DATABASE_ERRORS, autocommit, connect, run, value


@pytest.fixture
def engine(service):
    made = connect(service.settings, connections=1)
    yield made
    made.dispose()


@pytest.mark.parametrize("opening", [autocommit, Engine.connect, Engine.begin])
@pytest.mark.parametrize("statements_after", [0, 1])
def test_a_connection_that_is_cut_goes_back_to_the_pool(service, engine, opening, statements_after):
    with opening(engine) as db:
        run(db, "select")
    with suppress(*DATABASE_ERRORS), opening(engine) as db:
        assert service.value("select pg_terminate_backend(:pid, 10000)", pid=value(db, "select pg_backend_pid()"))
        for _ in range(statements_after):
            run(db, "select")
    assert engine.pool.checkedout() == 0
    with opening(engine) as db:
        assert value(db, "select 1") == 1


def test_autocommit_ends_when_the_connection_goes_back(service, engine):
    with autocommit(engine) as db:
        run(db, "create table notes as select 'kept' as note")
        assert service.column("table notes") == ["kept"]
    with engine.connect() as db:
        run(db, "insert into notes values ('rolled back')")
    assert service.column("table notes") == ["kept"]
