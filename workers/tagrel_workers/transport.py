"""The database as Celery's broker: kombu's SQLAlchemy transport, in tagrel's schema and able to survive outages."""

import warnings
from queue import Empty
from typing import Any

from kombu.transport import sqlalchemy as kombu_sql
from kombu.utils.json import dumps, loads
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, PendingRollbackError, SADeprecationWarning

from tagrel_index.store.database.connection import autocommit, run, value

warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")

_IN_QUEUE = "from tagrel.kombu_message where queue_id = (select id from tagrel.kombu_queue where name = :queue)"


class Channel(kombu_sql.Channel):  # type: ignore[misc]
    """Each operation is one statement on the process's own engine.

    kombu's own operations are replaced because they keep a connection to themselves, never delete delivered rows, and
    block every worker if one freezes.
    """

    def database(self) -> Connection:
        return autocommit(self.connection.client.transport_options["engine"])

    def _new_queue(self, queue: str, **_: Any) -> None:
        """The migration has made both queues."""

    def _put(self, queue: str, payload: Any, **_: Any) -> None:
        sql = """
            insert into tagrel.kombu_message (visible, payload, version, queue_id)
            select true, :payload, 1, id from tagrel.kombu_queue where name = :queue
        """
        with self.database() as db:
            run(db, sql, queue=queue, payload=dumps(payload))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        first = f"select id {_IN_QUEUE} order by id limit 1 for update skip locked"
        with self.database() as db:
            payload = value(db, f"delete from tagrel.kombu_message where id = ({first}) returning payload", queue=queue)
        if payload is None:
            raise Empty
        return loads(payload)

    def _size(self, queue: str) -> int:
        with self.database() as db:
            return int(value(db, f"select count(*) {_IN_QUEUE}", queue=queue))

    def _purge(self, queue: str) -> int:
        with self.database() as db:
            return run(db, f"delete {_IN_QUEUE}", queue=queue)


class Transport(kombu_sql.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = 0.1
    connection_errors = (DBAPIError, PendingRollbackError)

    def establish_connection(self) -> Any:
        """Open a real connection. Otherwise, in an outage, Celery believes that it is back and retries at once."""
        established = super().establish_connection()
        self._avail_channels[-1].database().close()
        return established
