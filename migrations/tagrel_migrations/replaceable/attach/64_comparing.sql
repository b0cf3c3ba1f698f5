-- Finding the changes for which no trigger fired. This is also how the light mode copies a table in the first place.
--
-- A comparison goes through the table's rows and then through its images, a stretch with each `compare` job, and notes
-- the keys that differ. 65_following.sql mends them like any other change.

create or replace function tagrel._is_readable(root integer) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
    select not exists (select from tagrel._attachment_faults where root_id = root and kind = 'reading')
$$;

-- Whether workers may follow the table. One that has the attached name but not tagrel's trigger may be a rebuilt copy,
-- an unrelated table, or a copy that is still being filled. Following either of the last two would delete images with
-- their judgments. So such a table is followed only if it has nearly all of the images' keys.
create or replace function tagrel._may_follow(root integer) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    most_absent constant real := 0.1;
    t tagrel._attached_tables := (select t from tagrel._attached_tables t where id = root);
    sample text[];
begin
    if not tagrel._is_readable(root) then
        return false;
    elsif exists (select from pg_trigger where tgrelid = t.relation and tgname = t.trigger_name) then
        return true;
    end if;
    sample := array(
        select substr(image_key, length(t.key_prefix) + 1) from tagrel.attached_images where attachment_id = root
        order by hashtext(image_key) limit 1000);
    return cardinality(tagrel._absent_keys(root, sample)) <= most_absent * cardinality(sample);
end $$;

-- Stores the ids and present names of an attachment's tables and columns, by which they are found once they have lost
-- the names that attach was given. It also rewrites the trigger's query with the columns' present names.
create or replace function tagrel._remember_tables(root integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    update tagrel.attached_columns c set number = now.number, last_name = coalesce(now.name, c.last_name)
    from tagrel._attached_columns now
    where now.id = c.id and now.root_id = root and (c.number, c.last_name) is distinct from (now.number, now.name);
    update tagrel.attachments a
    set table_oid = now.relation, last_name = now.relation::regclass::text, remembered_in = a.tableoid,
        trigger_query = query
    from tagrel._attached_tables now, tagrel._trigger_query(now.id) query
    where now.id = a.id and now.root_id = root and now.relation is not null
      and (a.table_oid, a.last_name, a.remembered_in, a.trigger_query)
        is distinct from (now.relation, now.relation::regclass::text, a.tableoid, query);
$$;

-- Gives rebuilt tables their triggers again, if tagrel's role may. The application's writers would queue behind this
-- while it waits for its lock, so it gives up very soon.
create or replace function tagrel._restore_triggers(root integer) returns void
language sql set search_path = pg_catalog, pg_temp set lock_timeout = '20ms' as $$
    select tagrel._add_triggers(relation, id, trigger_name, parent_id is null) from tagrel._attached_tables
    where root_id = root and has_table_privilege(relation, 'trigger')
      and not exists (select from pg_trigger where tgrelid = relation and tgname = trigger_name);
$$;

-- A file can be overwritten while its row stays the same. The `recheck` jobs look for that, each queueing the next.
create or replace function tagrel._begin_recheck() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue('recheck') where not exists (select from tagrel.jobs where kind = 'recheck');
$$;

-- Starts a comparison. If the tables may not be followed, it only stores their shape, so that the next change is seen.
create or replace function tagrel._begin_comparison(root integer, may_follow boolean) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if may_follow then
        perform tagrel._restore_triggers(root), tagrel._remember_tables(root), tagrel._enqueue('compare', array[root]);
        perform tagrel._begin_recheck();
    end if;
    insert into tagrel.comparisons (attachment_id, going_through, shape, begun_at)
    values (root, case when may_follow then 'rows' end, tagrel._shape(root), now())
    on conflict (attachment_id) do update set going_through = excluded.going_through, last_key = null,
        differences_so_far = 0, shape = excluded.shape, begun_at = excluded.begun_at;
end $$;

-- Has the refused rows read again, because they may have been deleted since. All rows without a key share one failure.
create or replace function tagrel._review_refusals(a tagrel.attachments) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    has_keyless boolean;
begin
    insert into tagrel.noted_rows (attachment_id, event, row_key, turn)
    select a.id, 'changed', substr(label, length(a.key_prefix) + 1), 1 from tagrel.failed_jobs
    where kind = 'attach' and subject = a.id and label is not null;
    execute format('select exists (select from %s where %s is null)',
        tagrel._aliased(a.id), (tagrel._key_lookup(a.id)).sort_key) into has_keyless;
    delete from tagrel.failed_jobs where kind = 'attach' and subject = a.id and label is null;
    perform tagrel._refuse_row(a, null, 'a row has no key') where has_keyless;
end $$;

-- The compare job. Returns false if it met a lock, and must be run again.
create or replace function tagrel._compare(root integer) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = '100ms' set jit = off as $$
declare
    keys_at_once constant integer := 2000;
    a tagrel.attachments := (select a from tagrel.attachments a where id = root);
    c tagrel.comparisons;
    key record;
    row_keys text[];
    differing text[];
    noted integer;
begin
    select * into c from tagrel.comparisons where attachment_id = root for update;
    if c.going_through is null then
        return true;
    elsif c.shape is distinct from tagrel._shape(root) then
        perform tagrel._note(a, 'unknown', null);  -- what has been compared may have changed since
        return true;
    elsif c.going_through = 'rows' then
        key := tagrel._key_lookup(root);
        execute format(
            'select array(select %1$s::text as "key as text" from %2$s where %1$s %3$s order by %1$s limit $2)',
            key.sort_key, tagrel._aliased(root),
            case when c.last_key is null then 'is not null' else '> $1::' || key.type end)
        into row_keys using c.last_key, keys_at_once;
        differing := tagrel._differing_keys(a, row_keys, whole_pictures => false);
    else
        if c.last_key is null then
            -- Images with an outdated prefix were written by a transaction that began before the prefix was changed.
            perform tagrel._unmirror(root, array(
                select image_key from tagrel.attached_images
                where attachment_id = root and not starts_with(image_key, a.key_prefix)));
        end if;
        row_keys := array(
            select substr(image_key, length(a.key_prefix) + 1) from tagrel.attached_images
            where attachment_id = root and image_key > coalesce(a.key_prefix || c.last_key, '')
            order by image_key limit keys_at_once);
        differing := tagrel._absent_keys(root, row_keys);
    end if;
    insert into tagrel.noted_rows (attachment_id, event, row_key, turn)
    select root, 'changed', sought, 1 from unnest(differing) sought
    where root <> all (array(select attachment_id from tagrel.noted_rows where row_key = sought));
    get diagnostics noted = row_count;
    c.differences_so_far := c.differences_so_far + noted;
    c.last_key := row_keys[keys_at_once];  -- null at the end, where the stretch is short
    if c.last_key is null and c.going_through = 'rows' then
        c.going_through := 'images';
    elsif c.last_key is null then
        perform tagrel._review_refusals(a);
        select null, now(), c.differences_so_far into c.going_through, c.finished_at, c.differences;
    end if;
    update tagrel.comparisons set going_through = c.going_through, last_key = c.last_key,
        differences_so_far = c.differences_so_far, finished_at = c.finished_at, differences = c.differences
    where attachment_id = root;
    perform tagrel._enqueue('follow', array[root]) where noted > 0 or c.going_through is null;
    perform tagrel._enqueue('compare', array[root]) where c.going_through is not null;
    return true;
exception when lock_not_available then
    return false;
end $$;

-- Asks for a comparison of each table whose shape has changed, or whose periodic one is due, and of the files when
-- theirs is due. Dispatchers call this.
create or replace function tagrel._watch_attachments() returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    period interval := (
        select nullif(value::float8, 0) * interval '1 hour' from tagrel.settings where name = 'compare_hours');
begin
    perform tagrel._note(a, 'unknown', null)
    from tagrel.attachments a left join tagrel.comparisons c on c.attachment_id = a.id
    where a.parent_id is null
      and not exists (select from tagrel.noted_rows where event = 'unknown' and attachment_id = a.id)
      and (c.shape is distinct from tagrel._shape(a.id)
        or (c.going_through is null and greatest(c.begun_at, c.finished_at) < now() - period));
    perform tagrel._begin_recheck() from tagrel.counters
    where name = 'files_checked_at' and to_timestamp(value) < now() - period;
end $$;
