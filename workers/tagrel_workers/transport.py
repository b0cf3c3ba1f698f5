"""The database as Celery's broker: kombu's SQLAlchemy transport, in tagrel's schema and able to survive outages."""

import select
import warnings
from queue import Empty
from typing import Any

import psycopg2
from kombu.transport import sqlalchemy as kombu_sql
from kombu.utils.json import dumps, loads
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, PendingRollbackError, SADeprecationWarning

from tagrel_index.store.database.connection import autocommit, run, value

warnings.filterwarnings("ignore", category=SADeprecationWarning, module="kombu")

_NOTICES = "tagrel_messages"
_IN_QUEUE = "from tagrel.kombu_message where queue_id = (select id from tagrel.kombu_queue where name = :queue)"


class Channel(kombu_sql.Channel):  # type: ignore[misc]
    """Each operation is one statement on the process's own engine.

    kombu's own operations are replaced because they keep a connection to themselves, never delete delivered rows, and
    block every worker if one freezes.
    """

    def database(self) -> Connection:
        return autocommit(self.connection.client.transport_options["engine"])

    def _new_queue(self, queue: str, **_: Any) -> None:
        """The migration has made the lanes' queues, and each home that searches adds one."""
        sql = """
            insert into tagrel.kombu_queue (name)
            select :queue where not exists (select from tagrel.kombu_queue where name = :queue) on conflict do nothing
        """
        with self.database() as db:
            run(db, sql, queue=queue)

    def _put(self, queue: str, payload: Any, **_: Any) -> None:
        sql = f"""
            insert into tagrel.kombu_message (visible, payload, version, queue_id)
            select true, :payload, 1, id from tagrel.kombu_queue where name = :queue;
            notify {_NOTICES}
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
    connection_errors = (DBAPIError, PendingRollbackError, psycopg2.Error)

    def establish_connection(self) -> Any:
        """Open a real connection. Otherwise, in an outage, Celery believes that it is back and retries at once."""
        established = super().establish_connection()
        self._avail_channels[-1].database().close()
        return established


class ListeningTransport(Transport):
    """Hears of a message at once, for the price of a connection. It still polls, as PgBouncer passes no notice on."""

    _listener: Connection | None = None

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        if self._listener is None:
            self._listener = autocommit(self.client.transport_options["engine"])
            self._listener.exec_driver_sql(f"listen {_NOTICES}")
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            driver: Any = self._listener.connection.driver_connection
            select.select([driver], [], [], self.polling_interval)
            driver.poll()
            driver.notifies.clear()
            raise

    def close_connection(self, connection: Any) -> None:
        self._collect(connection)
        super().close_connection(connection)

    def _collect(self, connection: Any) -> None:
        """kombu calls this in place of `close_connection` when the connection was lost."""
        if self._listener is not None:
            self._listener.invalidate()
            self._listener.close()
            self._listener = None
