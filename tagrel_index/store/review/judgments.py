"""tagrel.judgments: people's answers on pairs of an image and a tag."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.store.database.connection import column, first, lock, pairs, rows, run, value


class Judgment(NamedTuple):
    id: int
    image_key: str
    tag: str
    relevant: bool
    reviewer: str | None
    judged_at: datetime | None
    box: list[float] | None


class Answer(NamedTuple):
    key: str
    tag: str
    relevant: bool
    box: Box | None = None


class Stored(NamedTuple):
    ids: list[int]
    """One for each answer, in order. Deleting that row undoes it."""
    new: int


def sign(db: Connection, reviewer: str) -> None:
    """The judgments that this transaction stores are this person's."""
    run(db, "select set_config('tagrel.reviewer', :reviewer, true)", reviewer=reviewer)


def add(db: Connection, reviewer: str, answers: Sequence[Answer]) -> Stored:
    """Store the answers. One that repeats the reviewer's own standing answer adds nothing."""
    if not answers:
        return Stored([], 0)
    lock(db, f"reviewer {reviewer}")  # a repeated request may overtake the first
    given = """
        unnest(cast(:keys as text[]), cast(:tags as text[]), cast(:verdicts as boolean[]), cast(:boxes as text[]))
        with ordinality a (key, tag, relevant, box, place)
    """
    standing = pairs(
        db,
        f"""
        select place - 1, j.id from {given} join (
            select key, s.* from (select distinct unnest(cast(:keys as text[]))) images (key),
                tagrel._standing_judgments(key) s
        ) j on (j.key, j.name, j.relevant) = (a.key, tagrel._name(a.tag), a.relevant) where j.reviewer = :reviewer
            and (select image_key from tagrel.judgments where id = j.id) = a.key
            and (a.box is null or a.box::real[] = (select box from tagrel._all_judgments where id = j.id))
        """,
        reviewer=reviewer,
        **_as_columns(answers),
    )
    # A new answer may overrule a standing one of its image, which then has to be said again in its turn.
    changed = {answer.key for place, answer in enumerate(answers) if place not in standing}
    new = {place: answer for place, answer in enumerate(answers) if answer.key in changed}
    sql = f"""
        insert into tagrel.judgments (image_key, tag, relevant, box, reviewer)
        select key, tag, relevant, box::real[], :reviewer from {given} returning id
    """
    standing |= zip(new, column(db, sql, reviewer=reviewer, **_as_columns(new.values())), strict=True)
    return Stored([standing[place] for place in range(len(answers))], len(new))


def _as_columns(answers: Collection[Answer]) -> dict[str, list[object]]:
    return {
        "keys": [answer.key for answer in answers],
        "tags": [answer.tag for answer in answers],
        "verdicts": [answer.relevant for answer in answers],
        "boxes": [answer.box and f"{{{answer.box}}}" for answer in answers],  # an array cannot hold arrays and nulls
    }


def reject_other_values(db: Connection, reviewer: str, key: str, chosen: Sequence[str]) -> None:
    """Say no to what an image still shows of the chosen tags' fields, apart from those tags.

    A declared field needs none of this. `subject` is left alone, since tagrel only guessed that it has one value.
    """
    sql = """
        with chosen as (
            select name, field from tagrel.relations where name in (select tagrel._name(unnest(cast(:tags as text[])))))
        select tag from tagrel._answers
        where image_key = :key and shown and field <> 'subject' and field in (select field from chosen)
          and name not in (select name from chosen)
    """
    add(db, reviewer, [Answer(key, tag, False) for tag in column(db, sql, key=key, tags=list(chosen))])


def numbered(db: Connection, judgment_id: int) -> Judgment | None:
    return first(
        db, Judgment, f"select {', '.join(Judgment._fields)} from tagrel._all_judgments where id = :id", id=judgment_id
    )


def withdraw(db: Connection, judgment_id: int) -> None:
    run(db, "delete from tagrel.judgments where id = :id", id=judgment_id)


def withdraw_pair(db: Connection, key: str, tag: str, reviewer: str | None) -> bool:
    """Forget what one reviewer said of a pair, or with None what everyone did."""
    sql = """
        delete from tagrel.judgments where id in (
            select id from tagrel._all_judgments
            where image_key = :key and name = tagrel._name(:tag) and (:reviewer is null or reviewer = :reviewer))
    """
    return run(db, sql, key=key, tag=tag, reviewer=reviewer) > 0


def standing_answers(db: Connection, keys: Collection[str]) -> list[Judgment]:
    """Each reviewer's latest answer on each pair of these images, with the tag as the views spell it."""
    sql = """
        select distinct on (image_key, name, reviewer)
            id, image_key, tagrel.spelling(tag) as tag, relevant, reviewer, judged_at, box
        from tagrel._all_judgments where image_key = any (cast(:keys as text[]))
        order by image_key, name, reviewer, id desc
    """
    return rows(db, Judgment, sql, keys=list(keys))


def seconds_since_the_last(db: Connection) -> float:
    sql = """
        select coalesce(extract(epoch from clock_timestamp() - max(judged_at))::float8, 'infinity')
        from tagrel.judgments where judged_at <= statement_timestamp()
    """
    return float(value(db, sql))


def accepted(db: Connection, keys: Sequence[str], tags: Sequence[str]) -> set[str]:
    """Those of the images that were judged to show every one of the tags."""
    sql = """
        select image_key from tagrel._answers where shown and verdict and image_key = any (cast(:keys as text[]))
        group by image_key having array_agg(name) @> array(select tagrel._name(unnest(cast(:tags as text[]))))
    """
    return set(column(db, sql, keys=list(keys), tags=list(tags))) if keys else set()


def judged_images(db: Connection, tag: str) -> list[int]:
    sql = """
        select id from tagrel.images where key in (select image_key from tagrel._judged_images)
        and tagrel._verdict(id, (select tagrel._name(:tag))) is not null
    """
    return column(db, sql, tag=tag)


def newest_id(db: Connection) -> int:
    return int(value(db, "select coalesce(max(id), 0) from tagrel.judgments"))


def images_with_any(db: Connection, names: Collection[str]) -> list[int]:
    """The images that were judged for one of these tags, with their files or parts."""
    sql = """
        select unnest(ids || tagrel._relatives_of(ids)) from (
            select array_agg(id) from tagrel.images where key in (
                select image_key from tagrel.judgments
                where name = any ((select tagrel._written_as(cast(:names as text[])))::text[]))) judged (ids)
    """
    return column(db, sql, names=list(names))


class _Count(NamedTuple):
    key: str
    judgments: int


def counts(db: Connection, keys: Collection[str]) -> dict[str, int]:
    """For those of the images that have any. Those of a page count for its file."""
    sql = """
        select i.key, count(*) as judgments
        from tagrel.images i join tagrel.images own on own.id = i.id or own.file_id = i.id
        join tagrel.judgments j on j.image_key = own.key where i.key = any (:keys) group by 1
    """
    return dict(rows(db, _Count, sql, keys=list(keys)))


def pass_to_copies(db: Connection, keys: Collection[str]) -> None:
    """Hand the judgments of images that are about to go to a file with the same picture, if one stays.

    A photo that was copied, indexed and only then deleted from its old place was moved all the same.
    """
    run(
        db,
        """
        with leaving as materialized (
            select i.key, d.preview from tagrel.images i join tagrel.descriptions d on d.image_id = i.id
            where (i.key = any (:keys) or i.file_id in (select id from tagrel.images where key = any (:keys)))
              and exists (select from tagrel.judgments j where j.image_key = i.key)
        ), alike as materialized (  -- comparing lengths reads no preview
            select leaving.key, leaving.preview, d.image_id, d.preview as other
            from leaving join tagrel.descriptions d on octet_length(d.preview) = octet_length(leaving.preview)
        ), heirs as (
            select distinct on (alike.key) alike.key, i.key as heir
            from alike join tagrel.images i on i.id = alike.image_id
            join tagrel.images whole on whole.id = coalesce(i.file_id, i.id)
            join tagrel.files f on f.image_key = whole.key
            where preview = other and whole.key <> all (:keys) order by alike.key, i.id desc)
        update tagrel.judgments j set image_key = heir from heirs where j.image_key = heirs.key
        """,
        keys=list(keys),
    )
