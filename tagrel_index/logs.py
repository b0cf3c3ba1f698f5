"""Logs on standard error, as text or as JSON lines, with secrets taken out."""

import logging
import re
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from tagrel_index.settings import Settings


def without_secrets(text: str, settings: Settings) -> str:
    secrets = [token.get_secret_value() for token in (settings.admin_token, settings.read_token) if token]
    for url in (settings.database_url, settings.replica_url, settings.broker_url):
        with suppress(ValueError):
            if url and (password := urlsplit(url.get_secret_value()).password):
                secrets += [password, unquote(password)]
    for secret in secrets:
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


class _Formatter(logging.Formatter):
    """Loads structlog with the first line, because most commands log none and it would slow their start."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        # Celery prints a page for every lost connection; its first line says it all.
        if not record.name.startswith(("tagrel", "uvicorn")):
            record.msg, record.args, record.exc_info = record.getMessage().partition("\n")[0], None, None
        return without_secrets(self._renderer.format(record), self._settings)

    @cached_property
    def _renderer(self) -> logging.Formatter:
        import structlog

        text = structlog.dev.ConsoleRenderer(
            colors=False, exception_formatter=structlog.dev.plain_traceback, pad_event_to=0
        )
        json: list[Any] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        return structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.TimeStamper(fmt="iso"),
            ],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                *(json if self._settings.log_format == "json" else [text]),
            ],
        )


def set_up_logging(settings: Settings) -> None:
    """Call this once, as a process starts."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("tagrel_index", "tagrel_workers"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
