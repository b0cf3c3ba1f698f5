"""The Celery app. Its one message says "there is work in your lane"; the job table says what work."""

import os

from celery import Celery
from sqlalchemy import Engine

from tagrel_index.errors import SetupError
from tagrel_index.logs import without_secrets
from tagrel_index.settings import Settings
from tagrel_index.store.database.connection import connect
from tagrel_index.store.jobs.job_queue import Lane

TASK = "tagrel.work"
CONNECTIONS_PER_PROCESS = 2
"""A worker uses one for its batch or the broker, and one for its heartbeat. A dispatcher keeps one for LISTEN."""


def queue_of(lane: Lane) -> str:
    return f"tagrel.{lane}"


def search_queue_of(home: str) -> str:
    return f"tagrel.search.{home}"


def make_app(settings: Settings, engine: Engine | None = None, listening: bool = False) -> Celery:
    """`engine` serves as the broker when the settings name none. With `listening` it is not only polled."""
    # CELERY_ variables would override the configuration below. They are meant for the Celery of an application that
    # runs beside tagrel, so they are removed.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("tagrel", fixups=[])
    app.conf.update(
        accept_content=["json"],
        task_ignore_result=True,
        task_default_queue=queue_of("bulk"),
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_heartbeat=0,  # a worker in the middle of a batch could not send it
    )
    if settings.broker_url:
        app.conf.broker_url = settings.broker_url.get_secret_value()
        app.conf.broker_transport_options = {"socket_timeout": 10, "socket_connect_timeout": 5}
    else:
        app.conf.broker_transport = "tagrel_workers.transport:" + ("ListeningTransport" if listening else "Transport")
        app.conf.broker_transport_options = {"engine": engine or connect(settings, 1)}
    return app


def check_broker(settings: Settings) -> None:
    if settings.broker_url is None:
        return
    try:
        with make_app(settings).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0).default_channel  # noqa: B018 (Redis logs in only now)
    except Exception as error:  # each broker's library has errors of its own
        cause = without_secrets(" ".join(str(error).split()), settings)
        raise SetupError(f"cannot reach the broker in TAGREL_BROKER_URL: {cause}") from None
