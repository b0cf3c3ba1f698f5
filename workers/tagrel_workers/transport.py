"""The database as Celery's broker: kombu's SQLAlchemy transport, in tagrel's schema and able to survive outages."""

import warnings
from queue import Empty
from typing import Any

from kombu.transport import sqlalchemy as kombu_sql
from kombu.utils.json import loads
from sqlalchemy import Engine, text
from sqlalchemy.exc import DBAPIError, PendingRollbackError, SADeprecationWarning

from tagrel_index.store.database import connect

warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")

_TAKE = text("""
    delete from tagrel.kombu_message where id = (
        select m.id from tagrel.kombu_message m join tagrel.kombu_queue q on q.id = m.queue_id
        where q.name = :queue order by m.id limit 1 for update of m skip locked)
    returning payload
""")


class Channel(kombu_sql.Channel):  # type: ignore[misc]
    def _engine_from_config(self) -> Engine:
        engine = connect(self.connection.client.transport_options["settings"])
        return engine.execution_options(schema_translate_map={None: "tagrel"}, isolation_level="AUTOCOMMIT")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # One statement, where kombu's keeps the row for ever, and blocks every other worker if this one freezes.
        with self._open()[0].connect() as db:
            payload = db.execute(_TAKE, {"queue": queue}).scalar()
        if payload is None:
            raise Empty
        return loads(payload)


class Transport(kombu_sql.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = 0.1
    connection_errors = (DBAPIError, PendingRollbackError)

    def establish_connection(self) -> Any:
        """Really connect. Otherwise Celery believes that it has reconnected, and retries with no pause."""
        established = super().establish_connection()
        self._avail_channels[-1]._open()[0].connect().close()
        return established
