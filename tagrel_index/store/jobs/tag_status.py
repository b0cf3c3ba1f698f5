"""tagrel.tag_status: each tag's state and the reason for it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import call, first, pairs, rows, value
from tagrel_index.store.search import near_names

OFFERED_TAGS = 5


class TagStatus(NamedTuple):
    tag: str
    state: str
    reason: str | None
    examples: int
    owner_tags: int
    clicked: int
    searched: int
    captioned: int
    judgments: int
    version: int | None
    quality: float | None
    name_only: bool
    trained_at: datetime | None
    stale: bool
    training: bool
    requested: bool
    starter: bool
    description: str | None
    field: str | None
    implies: list[str]
    inherited_examples: int
    frozen: bool
    term_id: str | None
    restriction: str | None


class InUse(NamedTuple):
    tag: str
    known: bool
    version: int | None


def of(db: Connection, tag: str) -> TagStatus | None:
    """By any spelling or alias."""
    return first(db, TagStatus, "select * from tagrel.tag_status where tag = tagrel.spelling(:tag)", tag=tag)


def every(db: Connection) -> list[TagStatus]:
    return rows(db, TagStatus, "select * from tagrel.tag_status order by version is null, examples desc, tag")


def listed(
    db: Connection, containing: str = "", state: str | None = None, limit: int = 100, offset: int = 0
) -> list[TagStatus]:
    """Accents, underscores and dashes are ignored. Those that start with the text lead, then those with a model."""
    return rows(
        db,
        TagStatus,
        """
        select s.* from tagrel.tag_status s join tagrel.tags t on t.spelling = s.tag
        cross join tagrel.loose_spelling(:text) typed
        where strpos(t.loose, typed) > 0 and (:state is null or s.state = :state)
        order by t.name <> tagrel.normalize_tag(:text), strpos(t.loose, typed) > 1, s.version is null,
            s.state = 'not_visual', s.examples desc, s.tag
        limit :limit offset :offset
        """,
        text=containing,
        state=state,
        limit=limit,
        offset=offset,
    )


def commonest_suggested(db: Connection, limit: int) -> dict[str, int]:
    """Each with the number of its examples."""
    sql = """
        select tag, coalesce(examples, 0) from tagrel._active_models left join tagrel.tag_surveys using (tag_id)
        left join tagrel.relations using (name) where visual
        order by 2 desc, coalesce(inherited_examples, 0) desc, tag limit :limit
    """
    return pairs(db, sql, limit=limit)


def counted_by_state(db: Connection) -> dict[str, int]:
    return pairs(db, "select * from tagrel._tags_by_state() order by 2 desc, 1")


def versions_in_use(db: Connection, tags: Sequence[str]) -> list[InUse]:
    """For each tag in turn, its spelling, whether it is in the vocabulary, and its active version."""
    sql = """
        select tagrel.spelling(given) as tag,
            exists (select from tagrel.tags where name = (select tagrel._name(given))) as known, (
            select version from tagrel._active_models a join tagrel.models m on m.id = a.model_id
            where a.name = (select tagrel._name(given))) as version
        from unnest(cast(:tags as text[])) with ordinality asked (given, place) order by place
    """
    return rows(db, InUse, sql, tags=list(tags)) if tags else []


def no_model(db: Connection, tag: str) -> InputError:
    """The error for a tag that was asked about and has no active model."""
    status = of(db, tag)
    why = f"has no model: {status.reason}" if status else "is not in the vocabulary"
    if others := like(db, tag) or ([] if status else near_names.files(db, tag, OFFERED_TAGS)):
        return InputError(f"the tag {tag!r} {why}. Did you mean {' or '.join(map(repr, others))}?")
    return InputError(f"the tag {tag!r} {why}. `tagrel tags` lists the tags, and `tagrel tags add` asks for one.")


def like(db: Connection, word: str) -> list[str]:
    """Other tags that someone who typed this word may mean, the likeliest first."""
    return list(call(db, "_tags_like", word, OFFERED_TAGS) or near_names.tags(db, word, OFFERED_TAGS))


def is_learning(db: Connection, tag: str) -> bool:
    """Whether a new version may be on its way. A fresh judgment is known only to the survey that it queued."""
    return bool(
        value(
            db,
            """
            select exists (select from tagrel.jobs where kind = 'survey')
                or exists (select from tagrel.tag_status where tag = tagrel.spelling(:tag) and training)
            """,
            tag=tag,
        )
    )


def is_changing(db: Connection) -> bool:
    """Whether a worker has yet to bring the list of tags up to date with what people decided."""
    sql = """
        select exists (select from tagrel.jobs where kind in ('survey', 'release'))
            or exists (select from tagrel.releases where state <> 'done')
    """
    return bool(value(db, sql))
