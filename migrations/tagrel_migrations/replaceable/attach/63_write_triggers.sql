-- What happens inside an application's own transaction when it writes to a followed table.
--
-- The trigger appends a note of the row's key to noted_rows. That waits for no lock, conflicts with no transaction, and
-- sends no notification. In the light mode nothing else happens. In the immediate mode the trigger first tries to write
-- the row into tagrel as well. If that fails for any reason, the note is still there, and a worker writes the row
-- later.

-- Appends a note, and queues one follow job for each transaction. The job's delay lets many small transactions be
-- handled in one batch. lock_timeout is off because writers briefly wait for each other when the table grows by a page,
-- and that must not fail an application that has a short timeout.
create or replace function tagrel._note(a tagrel.attachments, event text, row_key text, renamed_to text default null)
returns void language plpgsql set lock_timeout = 0 as $$  -- every caller has pinned the search path
declare
    queued_for text := current_setting('tagrel.follow_is_queued_for', true);
begin
    insert into tagrel.noted_rows (attachment_id, event, row_key, renamed_to) values (a.id, event, row_key, renamed_to);
    if queued_for is distinct from a.root_id::text then
        insert into tagrel.jobs (kind, subject, urgent, run_after)
        values ('follow', a.root_id, true, clock_timestamp() + interval '0.1 s');
        queued_for := set_config('tagrel.follow_is_queued_for', a.root_id::text, true);
    end if;
end $$;

-- How long the immediate mode waits for a lock, in milliseconds. It gives up before the application's own limits end
-- its statement, and before PostgreSQL looks for a deadlock and makes some transaction its victim.
create or replace function tagrel._patience() returns integer language sql stable
return ceil(1000 * extract(epoch from least(
    nullif(current_setting('lock_timeout')::interval, '0'),
    nullif(current_setting('statement_timeout')::interval, '0') / 10,
    current_setting('deadlock_timeout')::interval / 2)));

-- Writes one row in the immediate mode. Returns false if the row is left to a worker. The function has a SET clause for
-- lock_timeout so that the application's own value comes back when it returns.
create or replace function tagrel._mirror_at_once(
    a tagrel.attachments, event text, old_key text, new_key text, new_row anyelement, patience integer
) returns boolean language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = 0 as $$
declare
    old_image text := a.key_prefix || old_key;
    new_image text := a.key_prefix || new_key;
    given tagrel._mirrored_rows;
begin
    perform set_config('lock_timeout', patience::text, true);
    if tagrel._awaits_renaming(a, old_image) or tagrel._awaits_renaming(a, new_image) then
        return false;
    elsif old_key <> new_key then
        if tagrel._is_occupied(a, new_key) or not tagrel._rename_image(a, old_key, new_key) then
            return false;
        end if;
    elsif event = 'TRUNCATE' then
        delete from tagrel.images
        where key in (select image_key from tagrel.attached_images where attachment_id = a.id);
        delete from tagrel.failed_jobs where kind = 'attach' and subject = a.id;
    elsif old_key is not null and new_key is null then
        -- A row that moves to another partition is deleted and inserted, and is in its new place by now.
        if exists (select from tagrel._attached_tables where id = a.id and pg_partition_root(relation) is not null) then
            if tagrel._absent_keys(a.id, array[old_key]) = '{}' then
                return true;
            end if;
        end if;
        perform tagrel._unmirror(a.id, array[old_image]);
    end if;
    if event in ('INSERT', 'UPDATE') then
        execute tagrel._rows_query(a.id, '(select ($1).*)') into given using new_row;
        perform tagrel._mirror(a.id, array[given]);
    end if;
    return true;
exception when others then
    return false;
end $$;

-- Whether another table has taken the attached table's name and place, as after a rebuilding by copy and rename.
create or replace function tagrel._is_displaced(a tagrel.attachments, written oid) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return exists (
        select from tagrel._attached_tables
        where id = a.id and named <> written and named not in (select relid from pg_partition_ancestors(written)));
end $$;

-- The first argument is the attachment. A partitioned table has two row triggers, because a row that moves is seen with
-- both of its keys only before it does. The second argument tells them apart:
--   'renames'   fires before an update, and sees only to a change of key
--   'the rest'  fires after any write, and sees to everything else
create or replace function tagrel._follow_attached() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    duty text := coalesce(tg_argv[1], 'all');
    is_replica boolean := current_setting('session_replication_role') = 'replica';
    a tagrel.attachments;
    old_key text;
    new_key text;
    is_same boolean;
    holds_images boolean;
    is_done boolean := false;
begin
    if is_replica then
        if exists (select from pg_subscription_rel where srrelid = 'tagrel.noted_rows'::regclass) then
            return new;  -- tagrel's own tables arrive from the publisher too, with its notes
        end if;
    end if;
    select * into a from tagrel.attachments where id = tg_argv[0]::integer;
    if not found then
        a.id := tg_argv[0];  -- this transaction's snapshot is older than the attachment
        a.root_id := a.id;
    end if;
    if tg_level = 'ROW' then
        begin
            begin
                execute a.trigger_query into old_key, new_key, is_same using old, new;
            exception when undefined_column then
                execute tagrel._trigger_query(a.id) into old_key, new_key, is_same using old, new;
            end;
        exception when others then
            null;  -- the keys stay unknown
        end;
        if (is_same and tg_op = 'UPDATE') or (duty = 'renames' and (old_key <> new_key) is not true) then
            return new;
        elsif duty = 'the rest' and old_key <> new_key then
            old_key := null;
        end if;
    end if;

    holds_images := a.parent_id is null and a.source is not null;
    if holds_images and coalesce(pg_partition_root(tg_relid), tg_relid::regclass)::text <> a.source then
        holds_images := not tagrel._is_displaced(a, tg_relid);
    end if;
    -- A replica's writes run neither tagrel's own triggers nor its foreign keys, so they are left to a worker.
    if holds_images and a.mode = 'immediate' and not is_replica then
        is_done := tagrel._mirror_at_once(
            a, case duty when 'renames' then 'RENAME' else tg_op end, old_key, new_key, new, tagrel._patience());
    end if;

    if old_key is null and new_key is null then
        -- A related row without a key belongs to no photo.
        if holds_images or is_same is null then
            perform tagrel._note(a, 'unknown', null);
        end if;
        if holds_images and tg_op = 'TRUNCATE' then
            insert into tagrel.noted_rows (attachment_id, event, row_key)
            select a.id, 'left', substr(image_key, length(a.key_prefix) + 1)
            from tagrel.attached_images where attachment_id = a.id;
        end if;
    elsif old_key = new_key then
        perform tagrel._note(a, 'changed', new_key);
    elsif not holds_images then
        perform tagrel._note(a, 'changed', key) from unnest(array[old_key, new_key]) key where key is not null;
    else
        if new_key <> old_key and not is_done then
            perform tagrel._note(a, 'renamed', old_key, new_key);
        elsif old_key is not null then
            perform tagrel._note(a, 'left', old_key);
        end if;
        if new_key is not null then
            perform tagrel._note(a, 'arrived', new_key);
        end if;
    end if;
    return new;
end $$;

-- It runs with the caller's rights. Only a table's owner can make the triggers fire for a logical subscriber too.
create or replace function tagrel._add_triggers(source regclass, attachment integer, name text, is_root boolean)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    rows_move boolean := is_root and (select relkind = 'p' from pg_class where oid = source);
    is_owner boolean := (select pg_has_role(relowner, 'usage') from pg_class where oid = source);
    wanted record;
begin
    for wanted in
        select * from (values
            (name, 'after insert or update or delete', 'row', case when rows_move then 'the rest' else 'all' end),
            (name || '_truncate', 'after truncate', 'statement', 'all'),
            (name || '_key', 'before update', 'row', 'renames')
        ) triggers (name, events, level, duty) where rows_move or duty <> 'renames'
    loop
        execute format(
            'create or replace trigger %I %s on %s for each %s execute function tagrel._follow_attached(%s, %L)',
            wanted.name, wanted.events, source, wanted.level, attachment, wanted.duty);
        if is_owner then
            execute format('alter table %s enable always trigger %I', source, wanted.name);
        end if;
    end loop;
end $$;
