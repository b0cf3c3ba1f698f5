"""The change feed's cursors across a restore, a replica's lag and a failover."""

import subprocess

import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.cluster import Cluster, find_programs
from tagrel_index.store.database.connection import public_url
from tagrel_index.store.database.schema import open_database
from tests.service import Service, eventually


def tag(service, keys, name="sea"):
    """Give each of these one-letter images a tag, which is one change in the feed."""
    for key in keys:
        service.sql(
            "select tagrel.add_image(:key); insert into tagrel.judgments values (:key, :name, true);"
            "select tagrel._report()",
            key=key,
            name=name,
        )


def read(service, cursor=None, rows=100):
    """The keys as one text, and the cursor after them."""
    found = service.sql("select image_key, cursor from tagrel.changes(:cursor, :rows)", cursor=cursor, rows=rows)
    return "".join(key for key, _ in found), found[-1][1] if found else cursor


def assert_refused(service, cursor):
    with pytest.raises(DBAPIError, match="restored or failed over"):
        read(service, cursor)


def test_after_a_restore_only_the_cursors_that_rest_on_lost_changes_are_refused(service, new_service):
    tag(service, "ab")
    _, sound = read(service)
    dump = subprocess.check_output([find_programs() / "pg_dump", public_url(service.engine)])
    tag(service, "a", "sand")
    _, ahead = read(service, sound)
    first, skipping = read(service, rows=1)
    assert first == "b"  # This reader has passed the place to which the restore brings `a` back.
    with new_service(template="template0") as restored:
        subprocess.run([find_programs() / "psql", public_url(restored.engine)], input=dump, capture_output=True)
        for more in ("", "cde"):
            tag(restored, more)
            assert read(restored, sound)[0] == more
            assert_refused(restored, ahead)
            assert_refused(restored, skipping)


def test_a_cursor_from_before_the_upgrade_goes_on(service):
    tag(service, "ab")
    service.sql("delete from tagrel.feed_eras")
    former = read(service)[1].rsplit("-", 2)[0]
    tag(service, "c")
    assert read(service, former)[0] == "c"


def test_a_lagging_replica_waits_and_a_failover_that_lost_changes_is_seen(tmp_path):
    def follow(address):
        with replica.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql(f"alter system set primary_conninfo = '{address}'")
            db.exec_driver_sql("select pg_reload_conf()")

    with Service(tmp_path / "primary") as primary, Service(tmp_path / "replica") as replica:
        open_database(primary.settings).dispose()
        tag(primary, "a")
        original, copy = Cluster(primary.home), Cluster(replica.home)
        original.stop()
        # The copy lies beside the original, where the server's account can reach it.
        folder = original.data.resolve().with_suffix(".copy")
        subprocess.run(["cp", "-a", original.data.resolve(), folder], check=True)
        (folder / "standby.signal").touch()
        replica.home.mkdir()
        copy.data.symlink_to(folder)
        original.start()
        tag(primary, "b")
        _, sound = read(primary)
        copy.start()
        assert read(replica, sound) == ("", sound)
        follow(f"host={original.sockets} user=tagrel")
        tag(primary, "c")
        eventually(lambda: read(replica, sound)[0] == "c")

        follow("")
        eventually(lambda: not replica.sql("select from pg_stat_wal_receiver"))
        tag(primary, "d")
        _, ahead = read(primary, sound)
        replica.sql("select pg_promote()")
        assert_refused(replica, ahead)
        tag(replica, "ef")
        assert_refused(replica, ahead)
        assert read(replica, sound)[0] == "cef"
