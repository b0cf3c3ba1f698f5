"""Real Celery workers, on each broker."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import boto3
import psutil
import pytest
from moto.server import ThreadedMotoServer

from tagrel_index.store.database.cluster import find_programs
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.jobs.job_queue import retrain_on_schedule
from tagrel_workers.supervisor import bulk_roles
from tests.servers import PASSWORD, PgBouncer, RabbitMQ, Redis, free_port
from tests.service import Service, colour_folder, colour_image, eventually

RESULTS = "select image_key, tag, rank, round(probability::numeric, 4) from tagrel.annotations order by 1, 3"


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos", "--tags", colour_folder(tmp_path / "photos")


def upload_is_annotated(service, key):
    service.sql("select tagrel.add_image(:key, content => :content)", key=key, content=colour_image("blue", 77))
    return eventually(lambda: service.annotations(key)) == ["blue"]


def test_a_plain_insert_from_psql_is_annotated_while_bulk_work_is_stuck(colour_service, photos, tmp_path):
    service = colour_service
    (tmp_path / "photos" / "late.xyz").write_bytes(colour_image("green", 50))
    with service.running("up", "--no-web", "--watch", photos[0], env={"TAGREL_LOG_FORMAT": "json"}) as up:
        eventually(lambda: service.value("select count(*) from tagrel.worker_status") >= 2)
        service.run("index", *photos)
        with service.engine.begin() as db:
            db.exec_driver_sql("lock table tagrel.name_vectors, tagrel.queries")  # no survey can finish
            service.sql("select tagrel.retrain()")
            eventually(lambda: service.sql("select from tagrel.worker_status where doing = 'survey'"))
            insert = f"insert into tagrel.images (key, uri) values ('psql', '{photos[0]}/late.xyz')"
            subprocess.run(
                [find_programs() / "psql", service.run("db", "url").stdout.strip(), "-c", insert], check=True
            )
            assert eventually(lambda: service.annotations("psql")) == ["green"]
        (photos[0] / "watched.png").write_bytes(colour_image("red", 50))
        assert eventually(lambda: service.annotations("photos/watched.png")) == ["red"]
    assert up.returncode == 0
    assert service.sql("table tagrel.workers") == []
    logged = [json.loads(line) for line in up.log.read_text().splitlines() if line.startswith("{")]
    assert {"describe", "train"} <= {entry.get("kind") for entry in logged}


def test_workers_follow_a_table_and_keep_within_their_connections(colour_service):
    service = colour_service
    service.sql(
        """
        create table photos (id integer, data bytea, tags text) partition by range (id);
        create table early partition of photos for values from (0) to (10);
        create table late partition of photos default;
        select tagrel.attach('photos', 'id', content_column => 'data', tags_column => 'tags', mode => 'light')
        """
    )
    held = "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    service.engine.dispose()
    counts = []

    def done(images):
        counts.append(service.value(held + " and backend_type = 'client backend'"))
        return service.column("select state from tagrel.image_status") == ["done"] * images

    with service.running("worker", env={"TAGREL_WORKERS": "1"}):
        for number in range(20):
            service.sql("insert into photos values (:n, :data, 'red')", n=number, data=colour_image("red", number))
        eventually(lambda: done(20))
        service.sql("drop table early")
        eventually(lambda: done(10))
    assert 3 <= max(counts) <= 2 * 1 + 6


@pytest.mark.parametrize(("limit", "expected"), [(-1, 11), (20, 5), (4, 1)])
def test_many_cores_do_not_exhaust_the_servers_connections(service, monkeypatch, limit, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    service.sql(f"alter database {service.engine.url.database} connection limit {limit}")
    assert len(bulk_roles(service.settings, service.engine)) == expected


@pytest.mark.parametrize("server", [Redis, pytest.param(RabbitMQ, marks=pytest.mark.slow)])
def test_workers_with_no_shared_disk_agree_with_one_worker(server, colour_service, new_service, tiny_features, photos):
    colour_service.run("index", *photos, env={"TAGREL_WORKERS": "1"})
    with (
        server() as broker,
        new_service(features=tiny_features, broker_url=broker.url) as service,
        ExitStack() as stack,
    ):
        service.run("import", "images", photos[0], "--copy")
        service.run("import", "tags", photos[2])
        photos[0].rename(photos[0].with_name("out of reach"))
        for home in ("one", "two"):  # each has a dispatcher too
            environment = {"TAGREL_HOME": str(service.home / home), "TAGREL_WORKERS": "1"}
            worker = stack.enter_context(service.running("worker", env=environment))
        eventually(lambda: not service.value("select count(*) from tagrel.jobs"))
        assert service.sql(RESULTS) == colour_service.sql(RESULTS) != []
        broker.kill()
        broker.start()
        assert upload_is_annotated(service, "after the restart")
        assert PASSWORD not in worker.log.read_text()
        refused = service.run(
            "worker", status=1, env={"TAGREL_BROKER_URL": broker.url.replace(PASSWORD, "wrong-guess")}
        )
        assert refused.stderr.count("\n") == 1
        assert "wrong-guess" not in refused.stderr


@pytest.mark.slow
def test_it_works_behind_pgbouncer_in_transaction_mode(cluster, new_service, tiny_features, photos, tmp_path):
    with (
        new_service(template="template0") as direct,
        PgBouncer(cluster, direct.engine.url.database) as bouncer,
        Service(tmp_path, database_url=bouncer.url, features=tiny_features) as service,
    ):
        service.run("index", *photos)
        with service.running("worker"):
            assert upload_is_annotated(service, "pooled")
        assert service.stale_scores() == []
        wrong = service.run(
            "status", status=1, env={"TAGREL_DATABASE_URL": bouncer.url.replace(PASSWORD, "wrong-guess")}
        )
        assert "password authentication failed" in wrong.stderr
        assert "wrong-guess" not in wrong.stderr


@pytest.mark.parametrize(("setting", "scheme"), [("DATABASE", "postgres"), ("BROKER", "redis"), ("BROKER", "amqp")])
def test_an_unreachable_server_is_one_line_without_the_secret(service, setting, scheme):
    url = f"{scheme}://me:{PASSWORD}@127.0.0.1:{free_port()}/0"
    error = service.run("worker", status=1, env={f"TAGREL_{setting}_URL": url}).stderr
    assert error.startswith(f"tagrel: cannot reach the {setting.lower()}")
    assert error.count("\n") == 1
    assert PASSWORD not in error


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_resumes(colour_service, photos, how):
    service = colour_service
    service.settle()
    with service.engine.begin() as db:
        db.exec_driver_sql("lock table tagrel.queries")  # holds the run in the middle
        with service.popen("index", *photos, stderr=subprocess.DEVNULL) as index:
            eventually(lambda: service.sql("select from tagrel.worker_status where doing = 'survey'"))
            children = psutil.Process(index.pid).children()
            index.send_signal(how)
        assert len(children) >= 2
        eventually(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), 20)
    service.run("index", *photos)
    assert service.annotations("photos/red14.png") == ["red"]
    assert service.value("select started from tagrel.job_status where kind = 'describe'") == 60


def test_stale_tags_are_retrained_once_a_period(learned):
    learned.sql("insert into tagrel.user_tags values ('cat/20', 'cat')")
    learned.settle()
    queued = "select count(*) from tagrel.jobs where kind = 'train'"
    with autocommit(learned.engine) as db:
        retrain_on_schedule(db)
        assert learned.value(queued) == 0
        learned.configure(retrain_stale_hours=100_000)
        retrain_on_schedule(db)
        retrain_on_schedule(db)
    assert learned.value(queued) == 1


def test_images_are_read_from_s3(colour_service):
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
        client.create_bucket(Bucket="photos")
        client.put_object(Bucket="photos", Key="public/a.png", Body=colour_image("red"))
        colour_service.run("roots", "add", "s3://photos/public/")
        for name in ("public/a.png", "public/gone.png", "public-not/a.png"):
            colour_service.sql("select tagrel.add_image(:name, 's3://photos/' || :name)", name=name)
        environment = {name.upper(): key for name, key in keys.items()}
        colour_service.run(
            "wait", env={**environment, "AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
        )
    finally:
        server.stop()
    assert colour_service.column("select image_key from tagrel.image_status where state = 'done'") == ["public/a.png"]
    assert colour_service.value("select count(*) from tagrel.failures where attempts = 1") == 2


def test_the_applications_own_celery_variables_are_not_followed(learned):
    learned.sql("select tagrel.retrain('dog')")
    theirs = {"CELERY_BROKER_URL": "unknown://", "CELERY_CONFIG_MODULE": "their_settings"}
    learned.run("wait", "--timeout", 60, env=theirs)
    assert learned.versions()["dog"] == 2
