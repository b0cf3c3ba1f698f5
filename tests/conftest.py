import os
import secrets
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from tagrel_index.settings import Settings
from tagrel_index.store.cluster import Cluster
from tagrel_index.store.database import autocommit, database_url
from tagrel_index.store.schema import open_database
from tests.features.tiny_model import write_tiny_model
from tests.service import Service, subjects


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real photos in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TAGREL_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """One real PostgreSQL server for the whole run. Its `postgres` database holds a fresh schema to copy."""
    home = tmp_path_factory.mktemp("cluster")
    engine = open_database(Settings(home=home))
    with autocommit(engine) as db:
        for setting in ("fsync = off", "wal_level = logical", "max_prepared_transactions = 10"):
            db.exec_driver_sql(f"alter system set {setting}")
    engine.dispose()
    Cluster(home).stop()
    Cluster(home).start()
    yield Cluster(home)
    Service.remove_cluster(home)


@pytest.fixture(scope="session")
def new_service(cluster, tmp_path_factory):
    """Makes a `Service` with a database and a home of its own: `with new_service(preset="paper2013") as service`."""
    url = database_url(Settings(home=cluster.home))
    engine = create_engine(url.set(database="template1"))

    def make(template="postgres", **settings):
        name = f"test_{secrets.token_hex(4)}"
        with autocommit(engine) as db:
            db.exec_driver_sql(f"create database {name} template {template}")
        own = url.set(drivername="postgresql", database=name).render_as_string()
        return Service(tmp_path_factory.mktemp("home"), **{"database_url": own, **settings})

    yield make
    engine.dispose()


@pytest.fixture
def service(new_service):
    with new_service() as made:
        yield made


@pytest.fixture(scope="session")
def _learned_template(new_service):
    with new_service() as made:
        images = subjects()
        images["boat/25"][1].append("dog")
        for number, (_, tags) in enumerate(images.values()):
            tags += ["Canon"] * (number % 3 == 0) + ["rare"] * (number < 2)
        made.add_vectors(images)
        made.settle()
        return made.engine.url.database


@pytest.fixture
def learned(new_service, _learned_template):
    """Simulated vectors, already learned: 30 each of dog, cat, boat and tree, of which 0 to 19 carry their tag.

    boat/25 is wrongly tagged dog, every third image is tagged Canon, and two are tagged rare.
    """
    with new_service(template=_learned_template) as made:
        yield made


@pytest.fixture(scope="session")
def tiny_features(tmp_path_factory):
    """The name of a feature set that tells colours apart and costs nothing."""
    return f"onnx:{write_tiny_model(tmp_path_factory.mktemp('model') / 'tiny.onnx')}"


@pytest.fixture
def colour_service(new_service, tiny_features):
    with new_service(features=tiny_features) as made:
        made.configure()
        yield made
