"""A collection of given vectors and windows, and the processes and the replica that search it."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tagrel_index.store.database.cluster import Cluster, find_programs
from tagrel_index.store.database.connection import run
from tagrel_index.store.inputs import feature_sets, vectors, windows
from tagrel_workers.supervisor import Supervisor
from tests.service import Service


def store(service, ids, matrix, own_windows=None):
    """Store images as the describe step does, with no job to describe them. An image's key is its id."""
    with service.engine.begin() as db:
        feature_sets.create(db, "vectors", "vectors", "active")
        set_id = feature_sets.active(db).id
        feature_sets.fix(db, set_id, "width", matrix.shape[1])
        sql = "insert into tagrel.images (id, key) overriding system value select id, id from unnest(:ids) id"
        run(db, sql + "; delete from tagrel.jobs where kind = 'describe'", ids=ids)
        run(db, "insert into tagrel.descriptions select unnest(:ids)", ids=ids)
        vectors.write(db, set_id, dict(zip(ids, matrix, strict=True)))
        if own_windows is not None:
            windows.write(db, set_id, dict(zip(ids, own_windows, strict=True)))


@contextmanager
def searching(service, homes):
    """A dispatcher, and a search worker in each home. Yields a supervisor for each home."""
    url = service.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
    with ExitStack() as stack:
        supervisors = []
        for home in homes:
            environment = service.environment | {"TAGREL_HOME": str(home), "TAGREL_DATABASE_URL": url}
            supervisors.append(stack.enter_context(Supervisor(service.engine, environment)))
            supervisors[-1].start(["search", "dispatcher"] if len(supervisors) == 1 else ["search"])
        yield supervisors


@contextmanager
def replica_of(service):
    """The URL of a streaming replica of the service's whole server."""
    url = service.engine.url.set(drivername="postgresql")
    with TemporaryDirectory(prefix="tagrel-replica-") as folder:
        Path(folder).chmod(0o711)
        copy = Cluster(Path(folder).resolve())
        flags = "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata", copy.data
        subprocess.run([find_programs() / "pg_basebackup", *flags, "--dbname", url.render_as_string()], check=True)
        subprocess.run(["chown", "-R", str(copy.account.pw_uid), copy.data], check=True)
        try:
            copy.start()
            yield url.update_query_dict({"host": str(copy.sockets)}).render_as_string()
        finally:
            Service.remove_cluster(copy.home)
