"""Carrying on through an outage, and logging it once rather than at every try."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from tagrel_index.store.database.connection import DATABASE_ERRORS, explain

log = logging.getLogger(__name__)


class Outage:
    def __init__(self) -> None:
        self.ongoing = False

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the database's or any broker's
            if not self.ongoing:
                cause = explain(error) if isinstance(error, DATABASE_ERRORS) else f"{type(error).__name__}: {error}"
                log.warning("%s (will keep trying)", cause)
            self.ongoing = True
        else:
            if self.ongoing:
                log.info("connected again")
            self.ongoing = False
