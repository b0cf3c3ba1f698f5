"""What a change to a tag would touch, and removing a tag that was started by mistake."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, column, lock, rows, run, value
from tagrel_index.store.inputs.images import UPLOADS


class Usage(NamedTuple):
    """How a word is used at this moment. Unlike a tag's status, this does not wait for a worker."""

    tag: str
    """The tag that the word means, as the views spell it."""
    exists: bool
    is_alias: bool
    blocked: bool


class Rows(NamedTuple):
    """What people gave under a tag's name and under its aliases."""

    owner_tags: int
    judgments: int
    aliases: list[str]


def of(db: Connection, words: Sequence[str]) -> list[Usage]:
    """One row for each word, in order. A word that somebody wrote or judged exists before it is in the vocabulary."""
    sql = """
        select tagrel.spelling(word) as tag,
            t.id is not null or exists (select from tagrel.user_tags u where u.name = meant)
                or exists (select from tagrel.judgments j where j.name = meant) as exists,
            meant <> tagrel.normalize_tag(word) as is_alias, t.blocked is true as blocked
        from unnest(cast(:words as text[])) with ordinality given (word, place)
        cross join tagrel._name(word) meant left join tagrel.tags t on t.name = meant order by place
    """
    return rows(db, Usage, sql, words=list(words))


def name_of(db: Connection, word: str) -> str:
    """The normalised name of the tag that a word means."""
    return str(call(db, "_name", word))


def rows_under(db: Connection, word: str) -> Rows:
    """Count the rows of a word, and of the aliases that lead to it. These are the rows that an alias would move."""
    sql = """
        with recursive names (name) as (
            select tagrel.normalize_tag(:word)
            union select a.name from tagrel.aliases a join names on a.target = names.name)
        select (select count(distinct image_key) from tagrel.user_tags where name = any (listed)) as owner_tags,
            (select count(*) from tagrel.judgments where name = any (listed)) as judgments,
            array(select spelling from tagrel.tags where name = any (listed[2:]) order by 1) as aliases
        from (select array(table names) as listed) every_name
    """
    return rows(db, Rows, sql, word=word)[0]


def is_removable(db: Connection, tag: str) -> bool:
    """Whether only people made the tag, on these pages. One from files, tables, logs or captions would come back."""
    sql = """
        select not exists (
            select from tagrel.user_tags where name = any (names) and not starts_with(image_key, :uploads)
        ) and not exists (
            select from tagrel.tags t join tagrel.tag_surveys s on s.tag_id = t.id
            where t.name = any (names) and (s.starter or s.clicked + s.searched + s.captioned > 0))
        from tagrel._written_as(array[tagrel._name(:tag)]) names
    """
    return bool(value(db, sql, tag=tag, uploads=UPLOADS))


def remove(db: Connection, tag: str) -> None:
    """Delete all that keeps a tag in the vocabulary. The next release then withdraws its model and drops the tag."""
    lock(db, "tags")
    names = value(db, "select tagrel._written_as(array[tagrel._name(:tag)])", tag=tag)
    for statement in (
        "delete from tagrel.user_tags where name = any (:names)",
        "delete from tagrel.judgments where name = any (:names)",
        "delete from tagrel.implications where tag = any (:names) or parent = any (:names)",
        "delete from tagrel.aliases where name = any (:names)",
    ):
        run(db, statement, names=names)
    forget_decisions = """
        update tagrel.tags set requested = false, blocked = false, frozen = false, description = null
        where name = any (:names) returning id
    """
    tag_ids = column(db, forget_decisions, names=names)
    for statement in (
        "update tagrel.tag_surveys set wanted = false where tag_id = any (:ids)",
        # A training that is running loses its job, and with it the right to store a model.
        "delete from tagrel.jobs where kind = 'train' and subject = any (:ids)",
        "delete from tagrel.failed_jobs where kind = 'train' and subject = any (:ids)",
        "delete from tagrel.trainings where tag_id = any (:ids)",
        "update tagrel.models set state = 'rejected', taken_back = true where tag_id = any (:ids)",
    ):
        run(db, statement, ids=tag_ids)
    call(db, "_enqueue", "survey")
