"""Adding staged judgments, so that none overrules what was said after it.

tagrel.judgment_imports remembers every row that was ever imported. The judgments themselves could not tell, because a
correction may change or delete one.
"""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import run, value

# An empty cell leaves the reviewer and the time to the import, except in tagrel's own export, where it means unknown.
_ANSWERS = """
    create temp table answers on commit drop as
    with given as (
        select line, key as image_key, tag, tagrel.normalize_tag(tag) as name, tagrel._name(tag) as meaning, relevant,
            judged_at, exported_id, box, reviewer is null as unsigned,
            judged_at is null and exported_id is null as undated,
            case when exported_id is null then coalesce(reviewer, :importer) else reviewer end as reviewer
        from staged join matched using (image) where key is not null)
    select given.*, standing.relevant as standing_answer, standing.reviewer as standing_reviewer, false as is_repeat,
        standing.box as standing_box,
        -- A file that says yes, no and yes again has said three things.
        row_number() over (
            partition by given.image_key, given.name, given.relevant, given.reviewer, given.judged_at, exported_id
            order by line) as turn,
        undated and line < max(line) over (partition by given.image_key, meaning, given.reviewer) as is_superseded
    from given
    left join tagrel._latest_judgments standing on (standing.image_key, standing.name) = (given.image_key, meaning)
"""

# Where either row does not say whose it is, another person may be repeating the import. It is then left out only if it
# would change the answer, so that a second person who agrees is still heard.
_MARK_REPEATS = """
    update answers a set is_repeat = true where exists (
        select from tagrel.judgment_imports old
        where (old.image_key, old.name, old.relevant, old.turn) = (a.image_key, a.name, a.relevant, a.turn)
          and (old.judged_at, old.exported_id, old.box) is not distinct from (a.judged_at, a.exported_id, a.box)
          and (old.reviewer is not distinct from a.reviewer
               or (a.unsigned or old.reviewer is null) and a.relevant is distinct from a.standing_answer))
"""

_REMEMBER = """
    insert into tagrel.judgment_imports (image_key, name, relevant, reviewer, judged_at, exported_id, turn, box)
    select image_key, name, relevant, reviewer, judged_at, exported_id, turn, box from answers where not is_repeat
    on conflict do nothing
"""

_IS_STORED = """
    exists (
        select from tagrel._all_judgments j
        where (j.image_key, j.name, j.relevant) = (a.image_key, a.meaning, a.relevant) and not a.undated
          and (j.reviewer, j.judged_at) is not distinct from (a.reviewer, a.judged_at)
          and (a.box is null or j.was_drawn))
"""

# The highest id counts, so ids are handed out in the order of time. An image's stored judgments that were given after
# an imported one get new ids too. `moment` is a row's time, raised so that rows which have ids keep their order.
_ORDER = f"""
    create temp table ordered on commit drop as
    with wanted as (
        select *, count(*) over (partition by image_key, meaning) = 1 as is_alone from answers a
        where not is_superseded and (:again or not is_repeat) and not {_IS_STORED}
    ), new as (
        select line, image_key, exported_id, case
            when undated then 'infinity'
            when exported_id is null then judged_at
            else coalesce(max(judged_at) over (partition by image_key order by exported_id), '-infinity')
            end as moment
        from wanted where not (
            undated and is_alone and relevant is not distinct from standing_answer
            and coalesce(standing_reviewer = reviewer, true) and (box is null or box is not distinct from standing_box))
    ), stored as (
        select id, image_key, max(judged_at) over (partition by image_key order by id) as moment
        from tagrel.judgments where image_key in (select image_key from new)
    ), later as (
        select id, moment from stored
        join (select image_key, min(moment) as earliest from new group by 1) imported using (image_key)
        where moment > earliest)
    select line, stored_id, nextval(pg_get_serial_sequence('tagrel.judgments', 'id')) as id from (
        select moment, null as stored_id, exported_id, line from new union all select moment, id, null, null from later
        order by moment, stored_id, exported_id, line) in_order
"""

# A model that learned from a judgment must still be found by its id, should the judgment be taken back.
_RENUMBER = """
    with followed as (
        update tagrel.sidecar_rejections set judgment_id = o.id from ordered o where judgment_id = stored_id
    ), learned as (
        update tagrel.models set last_judgment = (select max(id) from ordered where stored_id is not null)
        where last_judgment >= (select min(stored_id) from ordered))
    update tagrel.judgments j set id = o.id from ordered o where j.id = stored_id
"""

_INSERT = """
    insert into tagrel.judgments (id, image_key, tag, relevant, box, reviewer, judged_at)
    select id, image_key, tag, relevant, box, reviewer, case when undated then statement_timestamp() else judged_at end
    from ordered join answers using (line) order by id
"""


def merge(db: Connection, again: bool) -> tuple[int, int]:
    """Returns how many rows were added, and how many repeats were left out that differ from today's answer.

    `again` adds the repeats too.
    """
    run(db, "drop table if exists pg_temp.answers, pg_temp.ordered")
    importer = value(db, "select coalesce(nullif(current_setting('tagrel.reviewer', true), ''), current_user)")
    run(db, _ANSWERS, importer=importer)
    run(db, "analyze answers")
    run(db, _MARK_REPEATS)
    run(db, _REMEMBER)
    corrected = f"""
        select count(*) from answers a
        where is_repeat and not is_superseded and relevant is distinct from standing_answer and not {_IS_STORED}
    """
    left_out = 0 if again else int(value(db, corrected))
    run(db, _ORDER, again=again)
    run(db, _RENUMBER)
    return run(db, _INSERT), left_out
