"""Adding a staged click log. Clicks add up, so the rows that an earlier import has counted must be recognised.

One row cannot tell, because the same click may happen on any day. A whole log can:

- A log that has the digest of an earlier one is that log again (tagrel.click_imports).
- A log that holds every row of an earlier one has grown from it, and only its other rows are new
  (tagrel.logged_clicks).
"""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run, value


def merge(db: Connection, digest: str, again: bool) -> tuple[int, int]:
    """Returns how many rows were added, and how many were left out as counted before. `again` adds them all."""
    run(db, "drop table if exists pg_temp.log, pg_temp.unseen")
    run(
        db,
        """
        create temp table log on commit drop as
        select key as image_key, query, clicks, coalesce(time, '') as time, count(*) as times
        from staged join matched using (image) where key is not null group by 1, 2, 3, 4
        """,
    )
    run(db, "analyze log")
    total = int(value(db, "select coalesce(sum(times), 0) from log"))
    added = _add_new_rows(db, again) if _note_unseen_images(db, digest, again) else 0
    return added, total - added


def _note_unseen_images(db: Connection, digest: str, again: bool) -> int:
    """Fill `unseen` with the images that have not had this very log, or whose clicks have since been deleted."""
    # The same rows on another day are another log.
    dated = f"{digest} {value(db, 'select min(time) from staged') or ''}".strip()
    unseen = run(
        db,
        """
        create temp table unseen on commit drop as
        select image_key from (select distinct image_key from log) named
        where :again or not exists (select from tagrel.clicks c where c.image_key = named.image_key) or not exists (
            select from tagrel.click_imports i where i.image_key = named.image_key and digest in (:digest, :dated))
        """,
        digest=digest,
        dated=dated,
        again=again,
    )
    run(db, "insert into tagrel.click_imports select :dated, image_key from unseen on conflict do nothing", dated=dated)
    return unseen


def _add_new_rows(db: Connection, again: bool) -> int:
    """Add what the log has beyond those that it has grown from, and remember it in their place."""
    run(
        db,
        "delete from tagrel.logged_clicks l where not exists (select from tagrel.clicks where image_key = l.image_key)",
    )
    earlier = column(
        db,
        """
        select log_id from tagrel.logged_clicks old left join log using (image_key, query, clicks, time)
        group by log_id having bool_and(old.times <= coalesce(log.times, 0))
        """,
    )
    added = run(
        db,
        """
        with replaced as (delete from tagrel.logged_clicks where log_id = any (:earlier) returning *),
        counted as (
            select image_key, query, clicks, time, sum(times)::bigint as times from replaced where not :again
            group by 1, 2, 3, 4)
        insert into tagrel.clicks
        select image_key, query, clicks
        from log join unseen using (image_key) left join counted using (image_key, query, clicks, time),
            generate_series(1, log.times - coalesce(counted.times, 0))
        """,
        earlier=earlier,
        again=again,
    )
    run(
        db,
        """
        insert into tagrel.logged_clicks (log_id, image_key, query, clicks, time, times)
        select (select coalesce(max(log_id), 0) + 1 from tagrel.logged_clicks), * from log
        """,
    )
    return added
