"""tagrel.picture_mentions: the tags that the words in a picture name, and whether that has proved to mean anything.

A carton of juice says "orange", and a letter says "dog". So a tag's name in a picture is evidence only where the
people who tagged such pictures mostly agree with it.
"""

from collections.abc import Collection

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run

MIN_AGREEING = 3  # files
MIN_AGREEMENT = 0.5  # the share of the files that people spoke of; owners leave out some true tags
MOST_WEIGHED = 1000  # of a tag's newest mentions


def replace(db: Connection, image_ids: Collection[int], mentions: Collection[tuple[int, int]]) -> set[int]:
    """Store these (tag, image) pairs in place of the images' old ones. Returns the tags of both."""
    sql = "delete from tagrel.picture_mentions where image_id = any (cast(:ids as bigint[])) returning tag_id"
    before = column(db, sql, ids=list(image_ids))
    tags, images = [tag for tag, _ in mentions], [image for _, image in mentions]
    sql = "insert into tagrel.picture_mentions select * from unnest(cast(:tags as integer[]), cast(:ids as bigint[]))"
    if mentions:
        run(db, sql, tags=tags, ids=images)
    return {*before, *tags}


def of_pages(db: Connection, file_ids: Collection[int]) -> list[int]:
    """The tags that these files' pages mention."""
    sql = """
        select distinct tag_id from tagrel.images i join tagrel.picture_mentions on image_id = i.id
        where i.file_id = any (cast(:ids as bigint[]))
    """
    return column(db, sql, ids=list(file_ids))


def trusted(db: Connection, tag_ids: Collection[int]) -> set[int]:
    sql = "select tag_id from tagrel.tag_surveys where trusts_pictures and tag_id = any (cast(:ids as integer[]))"
    return set(column(db, sql, ids=list(tag_ids)))


def weigh(db: Connection, tag_ids: Collection[int]) -> list[int]:
    """Decide anew which of these tags trust their mentions. Returns the images whose evidence changes with that."""
    sql = """
        with weighed as (
            select tag, count(distinct whole) filter (where agrees) as agreeing,
                count(distinct whole) filter (where agrees is not null) as spoken_of
            from unnest(cast(:ids as integer[])) tag
            left join lateral (
                select id, coalesce(file_id, id) as whole
                from tagrel.picture_mentions join tagrel.images on id = image_id
                where tag_id = tag order by image_id desc limit :most) mentioning on true
            cross join lateral (
                select coalesce(
                    bool_and(strength > 0) filter (where source = 'judgment' and tag_id = tag),
                    bool_or(tag_id = tag) filter (where source = 'owner')) as agrees
                from tagrel.evidence where image_id = any (array[id, whole])) people
            group by tag),
        turned as (
            update tagrel.tag_surveys set trusts_pictures = not trusts_pictures from weighed
            where tag_id = tag and trusts_pictures <> (agreeing >= greatest(:least, :share * spoken_of))
            returning tag_id)
        select distinct image_id from tagrel.picture_mentions where tag_id = any (array(table turned))
    """
    return column(db, sql, ids=list(tag_ids), most=MOST_WEIGHED, least=MIN_AGREEING, share=MIN_AGREEMENT)
