"""The questions that the command line, the pages and the API ask, each in one place."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database import Row, rows, stream, value


def search(
    db: Connection,
    all_of: Sequence[str],
    none_of: Sequence[str] = (),
    min_probability: float | None = None,
    owner: str | None = None,
    key_prefix: str | None = None,
    limit: int = 20,
    offset: int = 0,
) -> Sequence[Row]:
    return rows(
        db,
        """
        select * from tagrel.search(
            cast(:all_of as text[]), cast(:none_of as text[]), :min_probability, :owner, :key_prefix,
            :limit, :offset)
        """,
        all_of=list(all_of),
        none_of=list(none_of),
        min_probability=min_probability,
        owner=owner,
        key_prefix=key_prefix,
        limit=limit,
        offset=offset,
    )


def tag(db: Connection, spelled: str) -> Row | None:
    """The row of tagrel.tag_status for any spelling or alias of a tag."""
    return next(iter(rows(db, "select * from tagrel.tag_status where tag = tagrel.spelling(:tag)", tag=spelled)), None)


def no_model(db: Connection, spelled: str) -> InputError:
    """The error for a tag that was asked about and has no active model."""
    status = tag(db, spelled)
    why = f"has no model: {status.reason}" if status else "is not in the vocabulary"
    return InputError(f"the tag {spelled!r} {why}. `tagrel tags` lists the tags, and `tagrel tags add` asks for one.")


def tags(db: Connection) -> Sequence[Row]:
    return rows(db, "select * from tagrel.tag_status order by version is null, examples desc, tag")


def versions(db: Connection, spelled: str) -> Sequence[Row]:
    sql = "select * from tagrel.model_versions where tag = tagrel.spelling(:tag) order by version desc"
    return rows(db, sql, tag=spelled)


def image(db: Connection, name: str) -> Row:
    """(id, key, owner, state, error) of the image with this key or location, or this unambiguous path or stem."""
    select = """
        select i.id, i.key, i.owner, s.state, (select min(error) from tagrel.failures where image_key = i.key) as error
        from tagrel.images i join tagrel.image_status s on s.image_id = i.id where
    """
    loosely = r"""
        uri = :name or right(key, length(:name) + 1) = '/' || normalize(:name, nfc)
        or regexp_replace(key, '^.*/|\.\w{1,5}$', '', 'g') = normalize(:name, nfc) order by key limit 3
    """
    found = rows(db, select + "key = :name", name=name) or rows(db, select + loosely, name=name)
    if not found:
        raise InputError(f"there is no image {name!r}")
    if len(found) > 1:
        raise InputError(f"{name!r} fits several images ({', '.join(row.key for row in found)}); give its whole key")
    return found[0]


def image_tags(db: Connection, key: str, also: Sequence[str] = ()) -> Sequence[Row]:
    """One image's annotations, owner tags and judgments: annotations first, by rank."""
    return rows(
        db,
        """
        with owned as (select distinct tagrel.spelling(tag) as tag from tagrel.user_tags where image_key = :key),
        annotated as (select tag, rank from tagrel.annotations where image_key = :key),
        scored as (select * from tagrel.relevance where image_key = :key),
        doubted as (select tag, probability from tagrel.suspect_tags where image_key = :key)
        select tag, a.rank, coalesce(d.probability, r.probability) as probability, r.score,
            o.tag is not null as user_tagged, r.judgment, d.tag is not null as suspect
        from (
            table owned union select tag from annotated union select tag from scored where judgment is not null
            union select tagrel.spelling(unnest(cast(:also as text[])))) shown
        left join owned o using (tag) left join annotated a using (tag)
        left join scored r using (tag) left join doubted d using (tag)
        order by a.rank nulls last, probability desc nulls last, tag
        """,
        key=key,
        also=list(also),
    )


def keys(db: Connection, image_ids: Sequence[int]) -> dict[int, str]:
    found = rows(db, "select id, key from tagrel.images where id = any (:ids)", ids=list(image_ids))
    return {row.id: row.key for row in found}


def annotations(db: Connection) -> Iterator[Row]:
    return stream(db, "select image_key, tag, rank, probability from tagrel.annotations order by image_key, rank")


def suspects(db: Connection, spelled: str | None = None, limit: int | None = None) -> Sequence[Row]:
    return rows(
        db,
        """
        select image_key, tag, probability from tagrel.suspect_tags where (:tag is null or tag = tagrel.spelling(:tag))
        order by probability, image_key, tag limit :limit
        """,
        tag=spelled,
        limit=limit,
    )


def backlog(db: Connection) -> Sequence[Row]:
    return rows(db, "select *, extract(epoch from now() - oldest)::float8 as oldest_seconds from tagrel.job_status")


def failures(db: Connection, limit: int | None = None) -> Sequence[Row]:
    return rows(db, "select * from tagrel.failures order by failed_at desc, image_key limit :limit", limit=limit)


def status(db: Connection) -> dict[str, Any]:
    """The service at a glance."""

    def counted(view: str) -> dict[str, int]:
        return {
            row[0]: row[1] for row in rows(db, f"select state, count(*) from tagrel.{view} group by 1 order by 2 desc")
        }

    return {
        "images": counted("image_status"),
        "tags": counted("tag_status"),
        "jobs": [row._asdict() for row in backlog(db)],
        "workers": [row._asdict() for row in rows(db, "select * from tagrel.worker_status order by worker")],
        "failures": value(db, "select count(*) from tagrel.failures"),
    }


def totals(db: Connection, newer_than_model: int) -> dict[str, int]:
    """How much there is to read, and how many tags were trained since a model."""
    sql = """
        select (select count(distinct tag_id) from tagrel.models where id > :model) as trained,
            count(*) as annotations, count(distinct image_id) as annotated_images,
            (select count(*) from tagrel.suspect_tags) as suspects
        from tagrel.annotations
    """
    return rows(db, sql, model=newer_than_model)[0]._asdict()


def something_to_try(db: Connection, key_prefix: str) -> Row:
    """The commonest annotation, and an annotated image with this prefix. Either may be null."""
    sql = """
        select (select tag from tagrel.annotations group by tag order by count(*) desc, tag limit 1) as tag,
            (select image_key from tagrel.annotations where starts_with(image_key, :prefix) limit 1) as image
    """
    return rows(db, sql, prefix=key_prefix)[0]
