"""tagrel.judgments: people's answers on pairs of an image and a tag."""

from collections.abc import Sequence

from sqlalchemy import Connection

from tagrel_index.store.database import column, run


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
        select image_key from tagrel._judgments where relevant and image_key = any (cast(:keys as text[]))
        group by image_key having array_agg(name) @> array(select tagrel._name(unnest(cast(:tags as text[]))))
    """
    return set(column(db, sql, keys=list(keys), tags=list(tags))) if keys else set()


def judged_images(db: Connection, tag: str) -> list[int]:
    return column(db, "select image_id from tagrel._judged_pairs where name = tagrel._name(:tag)", tag=tag)
