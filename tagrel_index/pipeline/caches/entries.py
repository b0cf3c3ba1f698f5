"""The entries of all releases, which every batch of scores needs and which seldom change."""

from sqlalchemy import Connection

from tagrel_index.pipeline.caches.scorers import Scorers
from tagrel_index.store.models import releases
from tagrel_index.store.models.releases import Entry


class Entries:
    def __init__(self, scorers: Scorers) -> None:
        self._scorers = scorers
        self._digest: int | None = None
        self._entries: list[Entry] = []

    def current(self, db: Connection) -> list[Entry]:
        """When they have changed, the models that are out of use are forgotten too."""
        # The digest is read first, so a change between the two statements only has them read once more.
        if (digest := releases.digest_of_entries(db)) != self._digest:
            self._entries, self._digest = releases.entries(db), digest
            self._scorers.keep_only([entry.model_id for entry in self._entries if entry.ended_by is None])
        return self._entries
