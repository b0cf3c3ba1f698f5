import os
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest
from sqlalchemy import create_engine

from tagrel_index.settings import Settings
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.connection import autocommit, database_url
from tagrel_index.store.database.schema import open_database
from tests.features.tiny_model import write_tiny_model
from tests.service import Service, products, subjects

RAM_DISK, RAM_DISK_BYTES = Path("/dev/shm"), 4 << 30
# No test crashes the shared server. Those that crash one have a cluster of their own, set up as a user's is.
WITHOUT_DURABILITY = ("fsync", "full_page_writes", "synchronous_commit")
# These have few tests and take long. Started last, they would keep one worker busy while the other has nothing to do.
LONG_FILES = (
    "features/test_pretrained.py",  # it downloads the models, for which later files would only wait
    "workers/test_life.py",
    "workers/test_service.py",
    "workers/test_compose.py",
    "cli/test_commands.py",
    "release/test_wheel.py",
    "web/test_browser.py",
    "web/test_browser_team.py",
    "release/test_walkthroughs.py",
    "cli/test_names.py",
)

NO_SHARED_DATA = "the real photos in ../shared/data are absent"
# The only reasons for which a test may skip: the shared data is absent, or the test cannot apply on this platform. Any
# other skip means that a program, a library or a model is missing, and is reported as a failure.
REASONS_TO_SKIP = (
    NO_SHARED_DATA,
    "reads peak memory from Linux's /proc",
    "macOS allows only UTF-8 names",
    "scripts/test does not install darktable on macOS",
    "only root can make the files of other users",
    "this onnxruntime may have a GPU",
)


def pytest_addoption(parser):
    parser.addoption(
        "--skip-missing",
        action="store_true",
        help="skip the tests that need a missing program, library or model, rather than fail them",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_unlisted_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    """This sees a whole module that skips, as with `pytest.importorskip`."""
    return _fail_unlisted_skip((yield), collector.config)


def _fail_unlisted_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and not config.getoption("skip_missing"):
        reason = report.longrepr[-1].removeprefix("Skipped: ")
        if reason not in REASONS_TO_SKIP:
            report.outcome = "failed"
            report.longrepr = (
                f"This test may not skip: {reason}. Install what it needs, or pass --skip-missing. "
                "If it cannot apply on this platform, add the reason to REASONS_TO_SKIP in tests/conftest.py."
            )
    return report


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TAGREL_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _only_slow_tests_fetch_siglip2(request, _no_outside_settings):
    """The others must pass where only the older model can be had. A machine that lacks the newer one shows that."""
    cached = set(Settings().cache.glob("siglip2*"))
    yield
    if not any(item.get_closest_marker("slow") for item in request.session.items):
        assert set(Settings().cache.glob("siglip2*")) <= cached, "a test that is not marked slow has fetched SigLIP 2"


@pytest.fixture(scope="session")
def cluster():
    """One real PostgreSQL server for the whole run. Its `postgres` database holds a fresh schema to copy."""
    in_memory = RAM_DISK.is_dir() and shutil.disk_usage(RAM_DISK).free > RAM_DISK_BYTES
    with tempfile.TemporaryDirectory(prefix="tagrel-tests-", dir=RAM_DISK if in_memory else None) as folder:
        home = Path(folder).resolve()
        home.chmod(0o711)  # under root the server has an account of its own, which must be able to enter
        engine = open_database(Settings(home=home))
        with autocommit(engine) as db:
            for setting in WITHOUT_DURABILITY:
                db.exec_driver_sql(f"alter system set {setting} = off")
            for setting in ("wal_level = logical", "max_prepared_transactions = 10"):  # for the tests of `attach`
                db.exec_driver_sql(f"alter system set {setting}")
            # One test has the real pause. The others need not wait for it after each judgment.
            db.exec_driver_sql("update tagrel.settings set value = '0' where name = 'review_pause_seconds'")
        engine.dispose()
        Cluster(home).stop()
        Cluster(home).start()
        yield Cluster(home)
        Service.remove_cluster(home)


@pytest.fixture(scope="session")
def _databases():
    """The name of each database that `new_service` has made, with an engine through which to drop it."""
    return []


@pytest.fixture(autouse=True)
def _drop_own_databases(_databases):
    """Autovacuum would go on visiting them. Those of wider fixtures are made before this runs, and stay."""
    earlier = len(_databases)
    yield
    while len(_databases) > earlier:
        name, engine = _databases.pop()
        with autocommit(engine) as db:
            db.exec_driver_sql(f"drop database if exists {name} with (force)")


@pytest.fixture(scope="session")
def new_service(cluster, _databases, tmp_path_factory):
    """Makes a `Service` with a database and a home of its own: `with new_service(preset="paper2013") as service`."""
    url = database_url(Settings(home=cluster.home))
    engine = create_engine(url.set(database="template1"))

    def make(template="postgres", **settings):
        name = f"test_{secrets.token_hex(4)}"
        with autocommit(engine) as db:
            db.exec_driver_sql(f"create database {name} template {template} strategy file_copy")
        _databases.append((name, engine))
        own = url.set(drivername="postgresql", database=name).render_as_string()
        return Service(tmp_path_factory.mktemp("home"), **{"database_url": own, **settings})

    yield make
    engine.dispose()


@pytest.fixture
def service(new_service):
    with new_service() as made:
        yield made


def _database_that_has_learned(new_service, images):
    with new_service() as made:
        made.add_vectors(images)
        made.settle()
        return made.engine.url.database


@pytest.fixture(scope="session")
def _learned_template(new_service):
    images = subjects()
    images["boat/25"][1].append("dog")
    for number, (_, tags) in enumerate(images.values()):
        tags += ["Canon"] * (number % 3 == 0) + ["rare"] * (number < 2)
    return _database_that_has_learned(new_service, images)


@pytest.fixture
def learned(new_service, _learned_template):
    """Simulated vectors, already learned: 30 each of dog, cat, boat and tree, of which 0 to 19 carry their tag.

    boat/25 is wrongly tagged dog, every third image is tagged Canon, and two are tagged rare.
    """
    with new_service(template=_learned_template) as made:
        yield made


@pytest.fixture(scope="session")
def _shop_template(new_service):
    images = products()
    images["blue/boot/15"][1].append("colour:red")
    return _database_that_has_learned(new_service, images)


@pytest.fixture
def shop(new_service, _shop_template):
    """Simulated products, already learned: 16 of each of three colours and three types, of which 0 to 11 are tagged.

    blue/boot/15 is wrongly tagged colour:red.
    """
    with new_service(template=_shop_template) as made:
        yield made


@pytest.fixture
def client_of():
    return Service.client


@pytest.fixture(scope="session")
def tiny_features(tmp_path_factory):
    """The name of a feature set that tells colours apart and costs nothing."""
    return f"onnx:{write_tiny_model(tmp_path_factory.mktemp('model') / 'tiny.onnx')}"


@pytest.fixture
def colour_service(new_service, tiny_features):
    with new_service(features=tiny_features) as made:
        made.configure()
        yield made
