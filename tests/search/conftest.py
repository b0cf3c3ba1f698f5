import os
import tempfile
from pathlib import Path

import pytest

from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.database.schema import open_database
from tests.service import Service
from tests.web.conftest import client, colours, trained

__all__ = ["client", "colours", "trained"]


@pytest.fixture(scope="module")
def with_pgvector(cluster):
    """A service on a server of its own that has pgvector. PGVECTOR_PROGRAMS may name that server's bin folder.

    The usual server is started first, so that it does not take the programs that this puts on the path.
    """
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        if programs := os.environ.get("PGVECTOR_PROGRAMS"):
            patch.setenv("PATH", programs, prepend=os.pathsep)
        Path(folder).chmod(0o711)
        with Service(Path(folder).resolve()) as service:
            open_database(service.settings).dispose()
            if not service.sql("select from pg_available_extensions where name = 'vector'"):
                pytest.skip("no PostgreSQL with pgvector was found; PGVECTOR_PROGRAMS can name its bin folder")
            with autocommit(service.engine) as db:
                for setting in ("wal_level = logical", "fsync = off"):
                    db.exec_driver_sql(f"alter system set {setting}")
            Cluster(service.home).stop()
            Cluster(service.home).start()
            yield service
