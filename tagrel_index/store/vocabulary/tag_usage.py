"""What a change to a tag would touch."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, column, rows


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


def fit_to_propose(db: Connection, words: Sequence[str]) -> list[str]:
    """The words in order, less those whose tag is blocked or restricted."""
    sql = """
        select word from unnest(cast(:words as text[])) with ordinality given (word, place)
        left join tagrel.tags t on t.name = tagrel._name(word)
        where blocked is not true and restricted_to is null order by place
    """
    return column(db, sql, words=list(words))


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
    return not call(db, "_would_return", tag)
