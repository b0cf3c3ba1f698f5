-- The change feed: which images' annotations or field values changed, or which were deleted.
--
-- A write that may change an image's results appends a note. The `report` job takes the notes that have been committed,
-- reads the public views, and gives a new position in the feed to each image that differs from what was last reported.
-- Only that job hands out positions, in one transaction at a time. So positions become visible in rising order,
-- whatever the order in which the original writes committed.

-- Notes ---------------------------------------------------------------------------------------------------------------

-- Notes that these images may have changed. Up to 20 are reported ahead of bulk work, as uploads are. The job's delay
-- lets a burst of writes be handled at once.
create or replace function tagrel._note_images(image_keys text[], deleted boolean default false) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    are_few boolean := cardinality(image_keys) <= 20;
begin
    if cardinality(image_keys) > 0 then
        insert into tagrel.unreported (image_key, deleted, urgent) select unnest(image_keys), deleted, are_few;
        perform tagrel._enqueue('report', urgent => are_few, delay => interval '0.1 s');
    end if;
end $$;

-- Notes that tags have changed, as by blocking or aliasing. The report job works out which images that affects.
create or replace function tagrel._note_tags(names text[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.unreported (tag_name) select unnest(names);
    select tagrel._enqueue('report') where cardinality(names) > 0;
$$;

-- The trigger's argument is a query that gives the image keys of the written rows. In it, %s stands for those rows.
create or replace function tagrel._note_written_rows() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    image_keys text[];
begin
    execute format('select array(%s)', format(tg_argv[0], case tg_op
        when 'INSERT' then 'new_rows'
        when 'DELETE' then 'old_rows'
        when 'UPDATE' then '(table old_rows union all table new_rows)'
        else tg_relid::regclass::text end))
    into image_keys;
    perform tagrel._note_images(image_keys, deleted => tg_table_name = 'images');
    return null;
end $$;

do $$
declare
    noted record;
begin
    for noted in
        select * from (values
            ('images', '{delete,truncate}'::text[], 'select key from %s r'),
            ('judgments', null, 'select distinct image_key from %s r'),
            ('user_tags', null, 'select distinct image_key from %s r'),
            -- An image is hidden while a note says that its attached row is gone. When the note is deleted, the image
            -- shows again if the row has come back.
            ('noted_rows', '{delete}',
                'select distinct key_prefix || row_key from %s r join tagrel.attachments a on a.id = attachment_id '
                'where event = ''left''')
        ) tables (name, events, keys), (values
            ('insert', 'after', 'referencing new table as new_rows'),
            ('update', 'after', 'referencing old table as old_rows new table as new_rows'),
            ('delete', 'after', 'referencing old table as old_rows'),
            ('truncate', 'before', '')
        ) events (event, moment, transition)
        where events is null or event = any (events)
    loop
        execute format(
            'create or replace trigger report_%1$s %2$s %1$s on tagrel.%3$I %4$s '
            'for each statement execute function tagrel._note_written_rows(%5$L)',
            noted.event, noted.moment, noted.name, noted.transition, noted.keys);
    end loop;
end $$;

create or replace function tagrel._note_changed_row() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    case tg_table_name
        when 'images' then
            perform tagrel._note_images(array[old.key, new.key]);
        when 'aliases' then
            perform tagrel._note_tags(array_remove(array[old.name, old.meaning, new.name, new.meaning], null));
        when 'tags' then
            -- A new tag matters only if it was judged before it existed, because those judgments now take its spelling.
            if tg_op = 'UPDATE' or exists (select from tagrel.judgments where name = new.name) then
                perform tagrel._note_tags(array[new.name]);
            end if;
    end case;
    return null;
end $$;

create or replace trigger report_key after update of key on tagrel.images
for each row when (old.key <> new.key) execute function tagrel._note_changed_row();
create or replace trigger report after insert or update or delete on tagrel.aliases
for each row execute function tagrel._note_changed_row();
create or replace trigger report after insert or update of blocked on tagrel.tags
for each row execute function tagrel._note_changed_row();

-- Reports -------------------------------------------------------------------------------------------------------------

-- The images in which a model sees one of these tags, and those of which a person's word may bear on one.
create or replace function tagrel._images_touched_by(names text[]) returns setof text
language sql stable set search_path = pg_catalog, pg_temp as $$
    with related (written) as (
        select tagrel._written_as(names || array(
            select name from tagrel.relations
            where family in (select family from tagrel.relations where name = any (names)))))
    select i.key from tagrel.scores s join tagrel.images i on i.id = s.image_id
    where (s.likely or s.doubted) and s.entry_id = any (array(
        select e.id from tagrel.entries e join tagrel.tags t on t.id = e.tag_id where t.name = any (names)))
    union select image_key from tagrel.judgments where name = any ((table related)::text[])
    union select image_key from tagrel.user_tags where name = any ((table related)::text[])
$$;

-- The annotations of those images for which they are simply the chosen tags that are not doubted. That is so when no
-- judgment, field, term or restriction has a say. It is what tagrel._shown gives for them, in a third of the time.
create or replace function tagrel._plain_annotations(image_keys text[]) returns table (image_key text, tags text[])
language sql stable as $$
    with models as materialized (
        select jsonb_object_agg(m.tag_id, jsonb_build_array(m.entry_id, m.tag))
                filter (where m.is_proposed and not m.is_term and r.field is null) as plain,
            coalesce(array_agg(m.entry_id) filter (where r.field is not null), '{}') as of_fields
        from tagrel._active_models m left join lateral (
            select field from tagrel.relations where name = m.name limit 1) r on true)
    select i.key, coalesce(chosen.tags, '{}')
    from unnest(image_keys) sought,
        lateral (select id, key, file_id from tagrel._images where key = sought limit 1) i,
        lateral (
            select array_agg(entry_id) filter (where likely) as likely,
                array_agg(entry_id) filter (where doubted) as doubted
            from tagrel.scores where image_id = i.id and (likely or doubted)) stored,
        lateral (
            select array_agg(tag order by tag collate "C") filter (where entry_id = any (likely)) as tags,
                bool_and((entry_id = any (likely) or entry_id = any (doubted)) is true) as are_plain
            from (
                select (model -> 0)::integer, model ->> 1 from (
                    select (select plain from models) -> unnest(tag_ids)::text
                    from tagrel.selections where image_id = i.id) own (model)
                offset 0) own (entry_id, tag)) chosen
    where chosen.are_plain is not false and (stored.likely && (select of_fields from models)) is not true
      and i.file_id is null and (select true from tagrel.images part where part.file_id = i.id limit 1) is null
      and (select true from tagrel.judgments j where j.image_key = i.key limit 1) is null
      and (not exists (table tagrel.relations) or (
        select true from tagrel._owner_tags u, lateral (select from tagrel.relations where name = u.name limit 1) r
        where u.image_key = i.key limit 1) is null)
$$;

-- Writes the images that differ from their last report. One that was never reported counts as having had no tag.
-- The plan is held to the indexes, so that its cost follows the number of keys.
create or replace function tagrel._report_images(image_keys text[], deleted_keys text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
begin
    with noted as materialized (
        select jsonb_object_agg(key, place) as places from unnest(image_keys) with ordinality given (key, place)
    ), plain as materialized (
        -- It reads every model first, which a few images do not repay.
        select * from tagrel._plain_annotations(image_keys)
        where 20 * cardinality(image_keys) > (select count(*) from tagrel.entries)
    ), present as materialized (
        select image_key, false as deleted, tags, '{}'::jsonb as fields from plain
        union all
        select sought, (select true from tagrel._images where key = sought) is null, shown.*
        from (select unnest(image_keys) except select image_key from plain) others (sought), lateral (
            -- Of two values of one field, the last in this order is kept.
            select coalesce(array_agg(tag order by tag collate "C") filter (where rank is not null), '{}') as tags,
                coalesce(jsonb_object_agg(field, tag order by probability nulls first, tag desc)
                    filter (where is_value), '{}') as fields
            from tagrel._shown where image_key = sought) shown
    ), reported as (
        insert into tagrel.feed
        select image_key,
            (select last_position from tagrel.feed_state) + row_number() over (order by (select places from noted) -> image_key),
            p.deleted, p.tags, p.fields, clock_timestamp()
        from present p left join tagrel.feed last using (image_key)
        where case when last.image_key is null then p.tags <> '{}' or p.fields <> '{}'
                or (p.deleted and image_key = any (deleted_keys))
            else (p.deleted, p.tags, p.fields) <> (last.deleted, last.tags, last.fields) end
        on conflict (image_key) do update set position = excluded.position, deleted = excluded.deleted,
            tags = excluded.tags, fields = excluded.fields, changed_at = excluded.changed_at
        returning position)
    update tagrel.feed_state set last_position = (select max(position) from reported) where exists (table reported);
end $$;

create or replace function tagrel._forget_old_deletions(at_most integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with forgotten as (
        delete from tagrel.feed where image_key = any (array(
            select image_key from tagrel.feed where deleted and changed_at < now() - interval '1 day' * (
                select value::float8 from tagrel.settings where name = 'keep_deletions_days')
            order by changed_at limit at_most))
        returning position)
    update tagrel.feed_state set forgotten_through = greatest(forgotten_through, (select max(position) from forgotten))
    where exists (table forgotten);
$$;

-- The report job: one batch of notes. The views are read after the notes are taken, so they show every noted write.
create or replace function tagrel._report() returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    notes_at_once constant integer := 2000;
    notes tagrel.unreported[];
    names text[];
begin
    perform tagrel._lock('feed');
    with taken as (
        delete from tagrel.unreported n where id = any (array(
            select id from tagrel.unreported order by urgent desc, id limit notes_at_once))
        returning n)
    select array(select n from taken) into notes;
    perform tagrel._forget_old_deletions(at_most => notes_at_once);
    perform tagrel._report_images(
        array(select image_key from unnest(notes) where image_key is not null group by 1 order by min(id)),
        array(select image_key from unnest(notes) where deleted));
    perform tagrel._follow_results(array(select distinct image_key from unnest(notes) where image_key is not null));
    names := array(select distinct tag_name from unnest(notes) where tag_name is not null);
    if names <> '{}' then
        insert into tagrel.unreported (image_key) select tagrel._images_touched_by(names);
    end if;
    perform tagrel._enqueue('report', urgent => urgent) from (
        select urgent from tagrel.unreported order by urgent desc, id limit 1) next_note;
end $$;

-- Reading -------------------------------------------------------------------------------------------------------------

-- A failover or a restore can take the feed back, after which it hands out the same positions for other changes. So
-- positions are grouped into eras with random ids. An era begins whenever the feed is written by another server, by one
-- that has restarted or crashed (which resets its statistics), or into a table that was loaded again.
create or replace function tagrel._begin_era() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    this_writer text := concat_ws(' ',
        extract(epoch from pg_postmaster_start_time()), extract(epoch from pg_stat_get_bgwriter_stat_reset_time()),
        pg_relation_filepath(tg_relid));
begin
    insert into tagrel.feed_eras (first_position, writer) select old.last_position + 1, this_writer
    where this_writer is distinct from (select writer from tagrel.feed_eras order by first_position desc limit 1);
    return null;
end $$;

create or replace trigger begin_era after update of last_position on tagrel.feed_state
for each row when (new.last_position > old.last_position) execute function tagrel._begin_era();

-- It is empty for the positions from before there were eras, whose cursors name none.
create or replace function tagrel._era_of(feed_position bigint) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce((
        select left(id::text, 8) from tagrel.feed_eras where first_position <= feed_position
        order by first_position desc limit 1), '')
$$;

-- Whether the feed is written on another server, and arrives here by physical or logical replication.
create or replace function tagrel._is_feed_replicated() returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
    select pg_is_in_recovery() or exists (select from pg_subscription_rel where srrelid = 'tagrel.feed_state'::regclass)
$$;

-- A cursor has five parts:
--   history       tells this feed from another database's
--   seen_through  the position that the reader has reached
--   began_at      the feed's last position when the reader began. Images that were deleted before then were never in
--                 its copy, so the cursor stays valid when those deletions are forgotten
--   read_at, era  the feed's last position when the cursor was given out, and that position's era. The reader relies on
--                 the feed up to there, because it was not shown the rows that a later one had overtaken
create or replace function tagrel.changes(after text default null, max_rows integer default 1000)
returns table (cursor text, image_key text, deleted boolean, tags text[], fields jsonb, changed_at timestamptz)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set enable_sort = off set jit = off as $$
declare
    state tagrel.feed_state := (select s from tagrel.feed_state s);
    history text := left(state.history::text, 8);
    parts text[] := regexp_match(after, '^([0-9a-f]{8})-(\d{15})-(\d{1,15})(?:-(\d{1,15})-([0-9a-f]{0,8}))?$');
    seen_through bigint := coalesce(parts[2]::bigint, 0);
    began_at bigint := coalesce(parts[3]::bigint, state.last_position);
    read_at bigint := coalesce(parts[4]::bigint, greatest(seen_through, began_at));
    present text := state.last_position || '-' || tagrel._era_of(state.last_position);
    advice constant text := 'Empty your copy, and read the feed again with no cursor.';
begin
    if after is not null and parts is null then
        raise invalid_parameter_value using message = format('%L is not a cursor of the change feed', left(after, 60));
    elsif max_rows < 0 then
        raise invalid_parameter_value using message = 'max_rows must not be negative';
    elsif parts[1] = history and read_at > state.last_position and tagrel._is_feed_replicated() then
        return;  -- This replica has yet to receive what the reader has seen.
    elsif after is not null and (
        parts[1] <> history or read_at > state.last_position or coalesce(parts[5], '') <> tagrel._era_of(read_at)
    ) then
        raise object_not_in_prerequisite_state using hint = advice,
            message = 'the cursor is from another database, or from before this one was restored or failed over';
    elsif greatest(seen_through, began_at) < state.forgotten_through then
        raise object_not_in_prerequisite_state using hint = advice,
            message = 'the cursor has expired: deletions that came after it are older than keep_deletions_days';
    end if;
    return query
        select concat_ws('-', history, lpad(f.position::text, 15, '0'),
                case when began_at > f.position then began_at else 0 end, present),
            f.image_key, f.deleted, f.tags, f.fields, f.changed_at
        from tagrel.feed f where f.position > seen_through order by f.position limit max_rows;
end $$;
comment on function tagrel.changes is
    'Images whose annotations or field values changed, or that were deleted, oldest first. Pass the last cursor to go on.';
