"""What the front page says of the collection: what was learned, what looks wrong, and what is certified.

It reads the service's status and the first rows of each queue. It counts no images, and only a bounded number of
pairs, because more would take longer as the collection grows.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from tagrel_index.store.audits import audit_outcomes
from tagrel_index.store.database import stored_settings
from tagrel_index.store.jobs import status, tag_status
from tagrel_index.store.review import review_queues
from tagrel_index.store.search import copies
from tagrel_index.store.vocabulary import fields
from tagrel_index.web.backend import Backend

COMMON_TAGS = 10
COUNTED_CARDS = 50


@dataclass(frozen=True)
class Overview:
    status: status.Status
    common_tags: dict[str, int]
    """The commonest tags that tagrel can suggest, with their numbers of examples."""
    min_examples: int
    doubtful: list[review_queues.Card]
    """The first cards of the queue. There is one more than `counted_cards` if the queue goes on."""
    missing: list[review_queues.Card]
    audits: list[audit_outcomes.Outcome]
    fields: int
    has_copies: bool
    counted_cards: int = COUNTED_CARDS


def read_overview(db: Connection, backend: Backend) -> Overview:
    def findings() -> dict[str, Any]:
        return {
            "common_tags": tag_status.commonest_suggested(db, COMMON_TAGS),
            "min_examples": stored_settings.read(db).min_examples,
            "doubtful": review_queues.some_doubtful(db, COUNTED_CARDS + 1),
            "missing": review_queues.some_missing(db, COUNTED_CARDS + 1),
            "audits": audit_outcomes.live_first(db),
            "fields": len(fields.listed(db)),
            "has_copies": copies.exist(db),
        }

    tags, found = backend.recent.answer(db, "overview", lambda: (tag_status.counted_by_state(db), findings()))
    # The rest of the status is never kept. Whether a worker is alive, or a wait too long, changes with the time alone.
    return Overview(status=status.read(db, backend.settings, tags), **found)
