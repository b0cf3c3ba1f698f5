"""The dispatcher: wakes idle workers when there are jobs, and takes back the jobs of dead ones. Any number may run."""

import logging
import select
import time
from typing import Any, NoReturn

from celery import Celery
from sqlalchemy import Engine

from tagrel_index.settings import Settings
from tagrel_index.store.attach import attachments
from tagrel_index.store.database.connection import autocommit, connect
from tagrel_index.store.jobs import search_workers, workers
from tagrel_index.store.jobs.job_queue import retrain_on_schedule, retry_due_failures
from tagrel_workers.app import CONNECTIONS_PER_PROCESS, TASK, make_app, queue_of, search_queue_of
from tagrel_workers.outage import Outage

log = logging.getLogger(__name__)

# The dispatcher polls as well as listens. A NOTIFY is lost when nobody listens, never arrives through PgBouncer, and is
# not sent by the trigger of a table that is attached in the light mode.
POLL_SECONDS = 0.25
WATCH_SECONDS = 5


def dispatch(settings: Settings) -> NoReturn:
    engine = connect(settings, CONNECTIONS_PER_PROCESS)
    app = make_app(settings, engine)
    database, broker = Outage(), Outage()
    while True:
        with database.tolerated():
            _listen(engine, app, broker, database)
        time.sleep(1)


def _listen(engine: Engine, app: Celery, broker: Outage, database: Outage) -> None:
    with autocommit(engine) as db:
        db.exec_driver_sql("listen tagrel")
        driver: Any = db.connection.driver_connection
        database.ongoing, tidied, watched = False, 0.0, 0.0
        while True:
            if time.monotonic() - tidied > 1:
                tidied = time.monotonic()
                if count := workers.reclaim(db):
                    log.warning("took back the jobs of a dead or silent worker", extra={"jobs": count})
                retrain_on_schedule(db)
                retry_due_failures(db)
                search_workers.forget_old_searches(db)
            if time.monotonic() - watched > WATCH_SECONDS:
                watched = time.monotonic()
                attachments.watch(db)
            for lane in workers.lanes_to_wake(db):
                with broker.tolerated():
                    _wake(app, queue_of(lane))
            if not driver.notifies:
                select.select([driver], [], [], POLL_SECONDS)
                driver.poll()
            driver.notifies.clear()
            for home in search_workers.homes_to_wake(db):
                with broker.tolerated():
                    _wake(app, search_queue_of(home))
            time.sleep(0.01)  # a flood of inserts must not become a flood of queries


def _wake(app: Celery, queue: str) -> None:
    # Each message gets a new connection, because that declares the queue again. A broker that was restarted or flushed
    # has forgotten it.
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        app.send_task(TASK, queue=queue, connection=connection, retry=False)
