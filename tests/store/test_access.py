import os
import pwd
import secrets
import subprocess

import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.database.schema import open_database, upgrade
from tests.service import Service, colour_image


@pytest.fixture(scope="module")
def logins(new_service, tiny_features, tmp_path_factory):
    """A service for each of four real logins. None is a superuser, and the owner does not own the database."""
    with new_service(template="template0") as superuser:
        roles = {
            level: f"{level}_{secrets.token_hex(3)}" for level in ("owner", "reader", "writer", "admin", "stranger")
        }
        with autocommit(superuser.engine) as db:
            for role in roles.values():
                db.exec_driver_sql(f"create role {role} login")
            db.exec_driver_sql(f"create schema tagrel authorization {roles['owner']}")
            db.exec_driver_sql(f"create schema app authorization {roles['admin']}")
        home = tmp_path_factory.mktemp("roles")
        services = {
            level: Service(
                home, database_url=superuser.engine.url.set(username=role).render_as_string(), features=tiny_features
            )
            for level, role in roles.items()
        }
    owner = services["owner"]
    open_database(owner.settings).dispose()
    for level in ("reader", "writer", "admin"):
        owner.sql("select tagrel.grant_access(:role, :level)", role=roles[level], level=level)
    upgrade(owner.engine, owner.settings)  # rights survive it
    yield services
    for service in services.values():
        service.engine.dispose()


@pytest.mark.parametrize(
    ("statement", "least"),
    [
        *((f"table tagrel.{view}", "reader") for view in ("relevance", "annotations", "suspect_tags", "tag_status")),
        *((f"table tagrel.{view}", "reader") for view in ("image_status", "job_status", "failures", "model_versions")),
        ("select * from tagrel.search('{dog}')", "reader"),
        ("select content from tagrel.images", "writer"),
        ("select tagrel.add_image('a', tags => '{x}'); insert into tagrel.judgments values ('a', 'x', true)", "writer"),
        ("update tagrel.judgments set relevant = false; delete from tagrel.images where key = 'a'", "writer"),
        ("truncate tagrel.user_tags, tagrel.clicks, tagrel.search_results, tagrel.judgments", "writer"),
        ("select tagrel.add_image('a'); truncate tagrel.user_vectors, tagrel.captions", "writer"),
        ("truncate tagrel.descriptions cascade", "owner"),  # while there is an image
        ("truncate tagrel.images cascade", "writer"),
        ("select tagrel.retrain()", "admin"),
        ("select tagrel.add_tag('y')", "admin"),
        ("select tagrel.allow_root('/nonexistent')", "admin"),
        ("insert into tagrel.roots values ('/nonexistent/too')", "owner"),
        ("delete from tagrel.scores", "owner"),
        ("select tagrel._enqueue('survey')", "owner"),
        ("select tagrel.grant_access('pg_monitor', null)", "owner"),
    ],
)
def test_each_role_has_its_rights_and_no_more(logins, statement, least):
    levels = ["stranger", "reader", "writer", "admin", "owner"]
    logins[least].sql(statement)
    with pytest.raises(DBAPIError, match="permission denied"):
        logins[levels[levels.index(least) - 1]].sql(statement)


def test_a_reader_can_read_every_public_view(logins):
    views = logins["owner"].column("select viewname from pg_views where schemaname = 'tagrel' and viewname !~ '^_'")
    assert "image_texts" in views
    for view in views:
        logins["reader"].sql(f"table tagrel.{view}")


def test_an_admin_attaches_a_table_that_tagrel_cannot_read(logins):
    admin = logins["admin"]
    admin.sql("create table app.photos (id integer, data bytea); insert into app.photos values (1)")
    admin.sql("select tagrel.attach('app.photos', 'id', content_column => 'data', key_prefix => 'app/')")
    admin.sql("insert into app.photos values (2)")
    assert admin.column("select key from tagrel.images where key like 'app/%' order by 1") == ["app/1", "app/2"]
    admin.sql("select tagrel.detach('app.photos')")


def test_workers_may_read_just_the_followed_columns_and_only_while_they_are_attached(logins):
    admin, owner = logins["admin"], logins["owner"]
    admin.sql(
        """
        create table app.scans (id integer, path text, secret text); create table app.labels (scan integer, word text);
        insert into app.scans values (1); insert into app.labels values (1, 'map');
        select tagrel.attach('app.scans', 'id', 'path', key_prefix => 'scan/', mode => 'light');
        select tagrel.attach_related('app.scans', 'app.labels', 'scan', 'id', tag_column => 'word');
        select tagrel.compare_attached()
        """
    )
    owner.settle()
    assert admin.sql("select image_key, tag from tagrel.user_tags where image_key ^@ 'scan'") == [("scan/1", "map")]
    with pytest.raises(DBAPIError, match="permission denied"):
        owner.sql("select secret from app.scans")
    admin.sql("alter table app.scans enable row level security; select tagrel.compare_attached('app.scans')")
    owner.settle()
    [(images, problem)] = logins["reader"].sql("select images, problem from tagrel.attachment_status")
    assert (images, "row security" in problem) == (1, True)
    admin.sql("select tagrel.detach('app.scans')")
    with pytest.raises(DBAPIError, match="permission denied"):
        owner.sql("select id from app.scans")


def test_a_reader_can_use_the_command_line(logins):
    assert "Backlog" in logins["reader"].run("status").stdout


def test_a_writer_cannot_lead_a_worker_outside_the_roots(logins, tmp_path):
    allowed, secret = tmp_path / "photos", tmp_path / "photos-private"
    for folder in (allowed, secret):
        folder.mkdir()
        (folder / "a.png").write_bytes(colour_image("red"))
    (allowed / "link.png").symlink_to(secret / "a.png")
    os.mkfifo(allowed / "pipe.png")
    logins["admin"].sql("select tagrel.allow_root(:root)", root=str(allowed))
    uris = {
        "fine": f"{allowed}/a.png",
        "fine too": f"file://{allowed}/a.png",
        "sibling": f"{secret}/a.png",
        "dots": f"{allowed}/../photos-private/a.png",
        "encoded dots": f"file://{allowed}/%2e%2e/photos-private/a.png",
        "link": f"{allowed}/link.png",
        "pipe": f"{allowed}/pipe.png",
        "relative": "a.png",
        "nul": f"file://{allowed}/a%00.png",
        "address": "http://user:hunter2@127.0.0.1:1/a.png",
        "bucket": "s3://unlisted/a.png",
    }
    for key, uri in uris.items():
        logins["writer"].sql("insert into tagrel.images values (:key, :uri)", key=key, uri=uri)
    logins["owner"].settle()
    failures = dict(logins["reader"].sql("select image_key, error from tagrel.failures"))
    assert failures.keys() == uris.keys() - {"fine", "fine too"}
    assert all(
        "outside the allowed roots" in failures[key] for key in ("sibling", "dots", "encoded dots", "link", "bucket")
    )
    assert "hunter2" not in failures["address"]


def test_the_private_cluster_is_closed_to_other_users(cluster, service):
    assert service.value("show listen_addresses") == ""
    assert cluster.sockets.stat().st_mode & 0o077 == cluster.data.stat().st_mode & 0o077 == 0
    if os.geteuid() == 0:
        probe = ["test", "-e", cluster.sockets / ".s.PGSQL.5432"]
        assert subprocess.run(probe).returncode == 0
        assert subprocess.run(probe, user=pwd.getpwnam("daemon").pw_uid).returncode == 1
