"""tagrel.judgments: people's answers on pairs of an image and a tag."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database import column, rows, run


def add(db: Connection, judgments: Sequence[tuple[str, str, bool]]) -> list[int]:
    """Store (image key, tag, relevant) rows. Returns their ids; deleting a row undoes it."""
    keys, tags, verdicts = ([judgment[field] for judgment in judgments] for field in range(3))
    return column(
        db,
        """
        insert into tagrel.judgments (image_key, tag, relevant)
        select * from unnest(cast(:keys as text[]), cast(:tags as text[]), cast(:verdicts as boolean[])) returning id
        """,
        keys=keys,
        tags=tags,
        verdicts=verdicts,
    )


def withdraw(db: Connection, judgment_id: int) -> bool:
    return run(db, "delete from tagrel.judgments where id = :id", id=judgment_id) > 0


def withdraw_all(db: Connection, key: str, tag: str) -> bool:
    """Forget all that was said of a pair."""
    sql = """
        delete from tagrel.judgments
        where id in (select id from tagrel._all_judgments where image_key = :key and name = tagrel._name(:tag))
    """
    return run(db, sql, key=key, tag=tag) > 0


def accepted(db: Connection, keys: Sequence[str], tags: Sequence[str]) -> set[str]:
    """Those of the images that were judged to show every one of the tags."""
    sql = """
        select image_key from tagrel._judged_pairs where relevant and image_key = any (cast(:keys as text[]))
        group by image_key having array_agg(name) @> array(select tagrel._name(unnest(cast(:tags as text[]))))
    """
    return set(column(db, sql, keys=list(keys), tags=list(tags))) if keys else set()


def judged_images(db: Connection, tag: str) -> list[int]:
    return column(db, "select image_id from tagrel._judged_pairs where name = tagrel._name(:tag)", tag=tag)


def images_with_any(db: Connection, names: Collection[str]) -> list[int]:
    """The images that were judged for one of these tags."""
    sql = """
        select id from tagrel.images where key in (
            select image_key from tagrel.judgments
            where name = any ((select tagrel._written_as(cast(:names as text[])))::text[]))
    """
    return column(db, sql, names=list(names))


class _Count(NamedTuple):
    key: str
    judgments: int


def counts(db: Connection, keys: Collection[str]) -> dict[str, int]:
    """For those of the images that have any."""
    sql = """
        select image_key as key, count(*) as judgments from tagrel.judgments where image_key = any (:keys) group by 1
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
            where i.key = any (:keys) and exists (select from tagrel.judgments j where j.image_key = i.key)
        ), alike as materialized (  -- comparing lengths reads no preview
            select leaving.key, leaving.preview, d.image_id, d.preview as other
            from leaving join tagrel.descriptions d on octet_length(d.preview) = octet_length(leaving.preview)
        ), heirs as (
            select distinct on (alike.key) alike.key, i.key as heir
            from alike join tagrel.images i on i.id = alike.image_id join tagrel.files f on f.image_key = i.key
            where preview = other and i.key <> all (:keys) order by alike.key, i.id desc)
        update tagrel.judgments j set image_key = heir from heirs where j.image_key = heirs.key
        """,
        keys=list(keys),
    )
