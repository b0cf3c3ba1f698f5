"""tagrel.evidence: what the input tables say about each tag and described image, whatever the source."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.copying import read_arrays, write_rows
from tagrel_index.store.database import column, run, value

SOURCES = ("owner", "click", "search", "judgment")


def resurvey(db: Connection, image_ids: Collection[int]) -> None:
    """Mark the images for survey, and queue one if any of them has evidence.

    All are marked, because evidence that another transaction is adding just now cannot be seen from here.
    """
    tables = ("user_tags", "clicks", "search_results", "judgments")
    has_some = " or ".join(f"(select true from tagrel.{table} where image_key = i.key limit 1)" for table in tables)
    run(
        db,
        f"""
        insert into tagrel.unsurveyed_images select unnest(cast(:ids as bigint[])), false;
        select tagrel._enqueue('survey', delay => interval '1 second')
        where exists (select from tagrel.images i where id = any (:ids) and ({has_some}))
        """,
        ids=list(image_ids),
    )


def take_unsurveyed(db: Connection, limit: int) -> bool:
    """Move some changed images to the transaction's table `surveyed`. Returns whether more may be waiting."""
    run(db, "create temp table surveyed (id bigint primary key, key text, new_pixels boolean) on commit drop")
    first = "select image_id from tagrel.unsurveyed_images order by image_id offset :limit limit 1"
    last = value(db, first, limit=limit)
    run(
        db,
        """
        with taken as (delete from tagrel.unsurveyed_images where :last is null or image_id <= :last returning *)
        insert into surveyed
        select image_id, (select key from tagrel.images where id = image_id), bool_or(new_pixels) from taken group by 1
        """,
        last=last,
    )
    run(db, "analyze surveyed")
    return last is not None


def synchronise(db: Connection, from_logs: Iterable[tuple[int, str, int, float]]) -> None:
    """Make the surveyed images' evidence current, and each tag's counts. Rows are (tag id, source, image id, n)."""
    run(db, "create temp table gathered (like tagrel.evidence) on commit drop")
    write_rows(db, "gathered", from_logs)
    run(
        db,
        """
        insert into gathered
        select t.id, 'owner', i.id, row_number() over (partition by i.id order by min(u.position), t.name)
        from surveyed i join tagrel._owner_tags u on u.image_key = i.key join tagrel.tags t using (name)
        group by t.id, i.id
        union all
        select t.id, 'judgment', i.id, case when relevant then 1 else -1 end
        from surveyed i join tagrel._judgments j on j.image_key = i.key join tagrel.tags t using (name)
        """,
    )
    run(db, "analyze gathered")
    run(
        db,
        """
        create temp table compared on commit drop as
        select tag_id, source, image_id, stored.strength as was, current.strength
        from (
            -- A query can match a tag and its alias, and must count once.
            select tag_id, source, image_id, max(strength) as strength from gathered
            where strength <> 0 and image_id in (
                select id from surveyed where (select true from tagrel.vectors where image_id = id limit 1))
            group by tag_id, source, image_id) current
        full join (select * from tagrel.evidence where image_id = any (array(select id from surveyed))) stored
            using (tag_id, source, image_id)
        """,
    )
    run(db, "analyze compared")
    run(
        db,
        """
        delete from tagrel.evidence
        where (tag_id, source, image_id) in (
            select tag_id, source, image_id from compared where was <> coalesce(strength, 0));
        insert into tagrel.evidence select tag_id, source, image_id, strength from compared
        where strength <> coalesce(was, 0) order by image_id
        """,
    )
    _count(db)


def _count(db: Connection) -> None:
    run(
        db,
        """
        with pairs as (
            select tag_id, coalesce(min(strength) > 0, false)::integer - coalesce(min(was) > 0, false)::integer as gain
            from compared group by tag_id, image_id
        ), sources as (
            select tag_id,
                sum(gain * (source = 'owner')::integer) as owner, sum(gain * (source = 'click')::integer) as click,
                sum(gain * (source = 'search')::integer) as search,
                sum(gain * (source = 'judgment')::integer) as judged,
                sum(case
                    when source = 'judgment' then 1e6  -- a person is waiting to see the effect
                    when strength is null or was is null or new_pixels then 1
                    when source = 'owner' then 0
                    else abs(strength - was) / greatest(strength, was) end) as amount
            from compared join surveyed on id = image_id, lateral (select num_nulls(was) - num_nulls(strength)) g (gain)
            where new_pixels or strength is distinct from was group by tag_id)
        update tagrel.tags set examples = coalesce(examples, 0) + gain, owner_tags = owner_tags + owner,
            clicked = clicked + click, searched = searched + search, judgments = judgments + judged,
            changes = changes + amount
        from sources join (select tag_id, sum(gain) as gain from pairs group by tag_id) gains using (tag_id)
        where id = tag_id;

        insert into tagrel.counters as c
        select 'evidenced', count(distinct image_id) filter (where strength is not null)
            - count(distinct image_id) filter (where was is not null)
        from compared on conflict (name) do update set value = c.value + excluded.value
        """,
    )


def of_images(db: Connection, image_ids: NDArray[np.int64]) -> NDArray[np.void]:
    """These images' evidence; `source` indexes SOURCES."""
    return read_arrays(
        db,
        """
        select tag_id, array_position(%(sources)s::text[], source) - 1, image_id, strength from tagrel.evidence
        where image_id in (select unnest(%(ids)s::bigint[]))
        """,
        {"tag_id": ">i4", "source": ">i4", "image_id": ">i8", "strength": ">f4"},
        sources=list(SOURCES),
        ids=image_ids.tolist(),
    )


def examples(db: Connection, tag_ids: Collection[int], per_source: int) -> list[int]:
    """The images that these tags' trainings may choose from: the strongest of a log, and any of the others."""
    return column(
        db,
        """
        select distinct image_id from (
            select image_id, row_number() over (
                partition by tag_id, source
                order by case when source in ('click', 'search') then -strength end, hashint8(image_id)) as place
            from tagrel.evidence where tag_id = any (:ids)
        ) ranked where place <= :limit
        """,
        ids=list(tag_ids),
        limit=per_source,
    )
