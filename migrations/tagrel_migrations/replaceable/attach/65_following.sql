-- The `follow` job: takes a batch of notes, reads those rows as they are now, and writes what differs.
--
-- A row's history does not matter, except for its changes of key, which are carried out first and in their order. Each
-- job is a short transaction that queues the next. It holds no more than a reader's lock on the application's tables,
-- and leaves an image that someone has locked for later.

-- Carries out the noted changes of key, in order. Returns false if an image was locked, and then all of them wait.
create or replace function tagrel._follow_renamings(a tagrel.attachments) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    note_id bigint;
    note tagrel.noted_rows;
    parked text;
begin
    for note_id in
        select id from tagrel.noted_rows where event = 'renamed' and attachment_id = a.id
        order by id limit tagrel._rows_at_once(a.id)
    loop
        select * into note from tagrel.noted_rows where id = note_id;  -- an earlier turn may have parked its image
        -- When two rows swap keys, one takes a key that the other's image still has. That image is given a temporary
        -- key, and its own note is changed to rename it from there.
        if tagrel._is_occupied(a, note.renamed_to, note.id) then
            update tagrel.noted_rows set row_key = gen_random_uuid() where id = (
                select min(id) from (select * from tagrel.noted_rows where row_key = note.renamed_to offset 0) notes
                where attachment_id = a.id and event = 'renamed')
            returning row_key into parked;
            perform tagrel._rename_image(a, note.renamed_to, parked) where parked is not null;
        end if;
        delete from tagrel.images where key = (
            select image_key from tagrel.attached_images
            where image_key = a.key_prefix || note.renamed_to and attachment_id = a.id);
        perform tagrel._rename_image(a, note.row_key, note.renamed_to);
        update tagrel.noted_rows set event = 'left', renamed_to = null where id = note.id;
    end loop;
    return true;
exception when lock_not_available then
    return false;
end $$;

-- Turns notes about related tables into notes about the photos that their rows belong to.
create or replace function tagrel._follow_related(a tagrel.attachments, may_follow boolean) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    related integer;
    related_keys text[];
begin
    for related in select id from tagrel.attachments where root_id = a.id and id <> a.id loop
        with taken as (
            delete from tagrel.noted_rows where id = any (array(
                select id from tagrel.noted_rows where attachment_id = related and event <> 'unknown'
                order by turn, id limit tagrel._rows_at_once(related)))
            returning row_key)
        select array(select distinct row_key from taken) into related_keys;
        if may_follow and related_keys <> '{}' then
            insert into tagrel.noted_rows (attachment_id, event, row_key)
            select a.id, 'changed', unnest(tagrel._keys_joined_to(related, related_keys));
        end if;
    end loop;
end $$;

-- Locks the images of these keys, and returns the keys whose images someone else has locked. The keys in `absent` have
-- no row, so their images will be deleted. Those need stronger locks, which also conflict with workers and with
-- transactions that are adding evidence to the image.
create or replace function tagrel._hold_images(a tagrel.attachments, row_keys text[], absent text[]) returns text[]
language sql set search_path = pg_catalog, pg_temp as $$
    select array(
        select row_key from unnest(row_keys) row_key, lateral (
            select id, key from tagrel.attached_images join tagrel.images on key = image_key
            where image_key = a.key_prefix || row_key offset 0) i
        where (select true from tagrel.attached_images where image_key = i.key for no key update skip locked) is null
           or (select true from tagrel.images where id = i.id for no key update skip locked) is null
           or (row_key = any (absent) and (
               (select true from tagrel.images where id = i.id for update skip locked) is null
               or (select true from tagrel.descriptions where image_id = i.id for update skip locked)
                   is distinct from (select true from tagrel.descriptions where image_id = i.id))))
$$;

-- Brings the images of these keys into line with their rows. Returns the keys that have to wait.
create or replace function tagrel._follow_rows(a tagrel.attachments, row_keys text[], may_follow boolean)
returns text[] language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    waiting text[] := array(select k from unnest(row_keys) k where tagrel._awaits_renaming(a, a.key_prefix || k));
    due text[] := array(select k from unnest(row_keys) k where k <> all (waiting));
    absent text[];
begin
    -- If the table cannot be read, only the deletions can be carried out, because their notes say all that is needed.
    if may_follow then
        due := tagrel._differing_keys(a, due, whole_pictures => true);
        absent := tagrel._absent_keys(a.id, due);
    else
        due := array(select k from unnest(due) k where tagrel._has_left(a.key_prefix || k));
        absent := due;
    end if;
    if due = '{}' then
        return waiting;
    end if;
    waiting := waiting || tagrel._hold_images(a, due, absent);
    due := array(select k from unnest(due) k where k <> all (waiting));
    absent := array(select k from unnest(absent) k where k <> all (waiting));
    -- The rows are read again under the locks, so that no newer write of the immediate mode is undone.
    if may_follow then
        perform tagrel._mirror_query(a.id, tagrel._keyed_rows_query(a.id), due);
        absent := tagrel._absent_keys(a.id, absent);
    end if;
    perform tagrel._unmirror(a.id, array(select a.key_prefix || k from unnest(absent) k));
    return waiting;
end $$;

-- The follow job. Returns false if all the remaining work is blocked by locks, and the job must be run again.
create or replace function tagrel._follow(attachment integer) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = '100ms' set jit = off as $$
declare
    root integer := coalesce((select root_id from tagrel.attachments where id = attachment), attachment);
    rows_at_once integer := tagrel._rows_at_once(root);
    family integer[];
    a tagrel.attachments;
    may_follow boolean;
    has_renamed boolean;
    row_keys text[];
    note_ids bigint[];
    waiting text[];
    is_bulk boolean;
    is_stuck boolean;
begin
    perform tagrel._lock('attachment ' || root);
    select * into a from tagrel.attachments where id = root;
    if not found then
        delete from tagrel.noted_rows where attachment_id = attachment;
        return true;
    end if;
    family := array(select id from tagrel.attachments where root_id = root);
    -- These empty queries take a reader's lock on each table, so that none can be replaced between the checks below and
    -- the reading of its rows.
    if tagrel._is_readable(root) then
        execute (
            select string_agg(format('select from %s where false', tagrel._aliased(id)), '; ') from unnest(family) id);
    end if;
    may_follow := tagrel._may_follow(root);
    delete from tagrel.noted_rows where event = 'unknown' and attachment_id = any (family);
    if found then
        -- Beginning a comparison may create a trigger, which blocks writers until this transaction ends. So it ends
        -- here.
        perform tagrel._begin_comparison(root, may_follow), tagrel._enqueue('follow', array[root], urgent => true);
        return true;
    end if;
    has_renamed := tagrel._follow_renamings(a);
    perform tagrel._follow_related(a, may_follow);

    select coalesce(array_agg(distinct row_key), '{}'), count(*) = rows_at_once into row_keys, is_bulk
    from (
        select row_key from tagrel.noted_rows where attachment_id = root and row_key is not null
        order by turn, id limit rows_at_once) first_notes;
    -- The notes to delete are chosen before the rows are read. A later note may be of a change that the reading misses.
    note_ids := array(
        select n.id from unnest(row_keys) sought, lateral (
            select id, attachment_id from tagrel.noted_rows where row_key = sought offset 0) n
        where attachment_id = root);
    waiting := tagrel._follow_rows(a, row_keys, may_follow);
    delete from tagrel.noted_rows
    where id = any (note_ids) and row_key <> all (waiting) and not tagrel._awaits_renaming(a, a.key_prefix || row_key);
    update tagrel.noted_rows set turn = turn + 1 where id = any (note_ids);
    perform tagrel._count_as_bulk() where is_bulk;
    if not may_follow and row_keys <> '{}' then
        -- Notes were deleted although their rows could not be read. Forgetting the shape brings on a comparison.
        update tagrel.comparisons set shape = null where attachment_id = root;
    end if;

    is_stuck := waiting <> '{}' and waiting @> row_keys;
    if not has_renamed or (is_stuck and not is_bulk) then
        return false;
    elsif exists (select from tagrel.noted_rows where attachment_id = any (family)) then
        perform tagrel._enqueue(
            'follow', array[root], urgent => not is_bulk, delay => is_stuck::integer * interval '0.1 s');
    end if;
    return true;
exception when lock_not_available then
    return false;
end $$;
