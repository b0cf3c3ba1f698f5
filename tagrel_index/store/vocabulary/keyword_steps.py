"""tagrel.keyword_steps: the steps of hierarchical keywords, on their way into the tag hierarchy."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run, value
from tagrel_index.store.jobs import job_queue

State = Literal["new", "implied", "passed over"]


class Step(NamedTuple):
    id: int
    tag: str
    parent: str
    name: str
    """The normalised name of `tag`, with aliases followed. `parent_name` is the same for `parent`."""
    parent_name: str
    state: State


def add(db: Connection, steps: Iterable[tuple[str, str]]) -> None:
    """Note the (tag, parent) pairs that were never seen before, and have the survey look at them."""
    distinct = dict.fromkeys(steps)
    # A conflict with a row that the survey is changing would wait for the survey, so known steps are left out first.
    sql = """
        insert into tagrel.keyword_steps (tag, parent)
        select tag, parent from unnest(cast(:tags as text[]), cast(:parents as text[])) seen (tag, parent)
        where not exists (
            select from tagrel.keyword_steps
            where name = tagrel.normalize_tag(seen.tag) and parent_name = tagrel.normalize_tag(seen.parent))
        on conflict do nothing
    """
    if distinct and run(db, sql, tags=[tag for tag, _ in distinct], parents=[parent for _, parent in distinct]):
        job_queue.enqueue(db, "survey")


def any_new(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.keyword_steps where state = 'new')"))


def read(db: Connection) -> list[Step]:
    """Oldest first."""
    sql = """
        select id, tag, parent, tagrel._name(tag) as name, tagrel._name(parent) as parent_name, state
        from tagrel.keyword_steps order by id
    """
    return rows(db, Step, sql)


def set_state(db: Connection, step: Step, state: State) -> None:
    run(db, "update tagrel.keyword_steps set state = :state where id = :id", id=step.id, state=state)
