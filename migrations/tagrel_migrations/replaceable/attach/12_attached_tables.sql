-- Which of an application's tables and columns are followed, and what is wrong with them. Only catalogs are read here.
--
-- No object of tagrel's depends on a followed table or column, so the application can alter and drop them freely.
-- Tables and columns are looked up by the names that attach was given. If nothing has such a name any more, the object
-- was probably renamed, and it is looked up by the id that was last stored for it. Ids do not survive a restore, and
-- then it is found by its trigger or by the name that it last had.

-- Unlike to_regclass, this needs no right on the table's schema.
create or replace function tagrel._table_named(qualified_name text) returns oid language plpgsql stable as $$
declare
    -- An upgrade leaves a bare number as the name if the table had already been dropped.
    parts text[] := case when qualified_name like '%.%' then parse_ident(qualified_name) end;
begin
    return (
        select c.oid from pg_catalog.pg_class c
        where c.relname = parts[2]::name and c.relkind in ('r', 'p', 'f')
          and c.relnamespace = (select oid from pg_catalog.pg_namespace where nspname = parts[1]::name));
end $$;

create or replace view tagrel._attached_tables as
select a.*, trigger_name, named, coalesce(
    named,
    (select tgrelid from pg_trigger where tgrelid = a.table_oid and tgname = trigger_name),
    tagrel._table_named(a.last_name),
    (select min(tgrelid) from pg_trigger
     where a.remembered_in is distinct from a.tableoid and tgname = trigger_name and tgparentid = 0
       and starts_with(encode(tgargs, 'escape'), a.id || '\000') having count(*) = 1)) as relation
from tagrel.attachments a, lateral (
    select ('tagrel_follow' || case when a.parent_id is null then '' else '_' || a.id end)::name as trigger_name,
        tagrel._table_named(a.source) as named offset 0) found;

create or replace view tagrel._attached_columns as
select c.id, c.attachment_id, t.root_id, c.role, c.field, c.child_id, c.name as given_name, found.*
from tagrel.attached_columns c
join tagrel._attached_tables t on t.id = c.attachment_id
left join lateral (
    select attname as name, attnum as number, atttypid as type from pg_attribute
    where attrelid = t.relation and not attisdropped
      and (attname in (c.name, c.last_name) or (attnum = c.number and t.relation = t.table_oid))
    order by attname = c.name desc, attname = c.last_name desc limit 1) found on true;

-- A fault of the kind 'reading' stops workers from reading the table. With one of the kind 'trigger' they can still
-- read it, but are not told of its changes.
create or replace view tagrel._attachment_faults as
select t.root_id, t.id as attachment_id, fault.*
from tagrel._attached_tables t
left join pg_class c on c.oid = t.relation
join pg_roles reader on reader.oid = (select nspowner from pg_namespace where nspname = 'tagrel')
cross join lateral (
    select 'reading', format(
        'the attached table %s is gone, and its images stay as they are. Attach it again, or detach it', t.source)
    where t.relation is null
    union all
    select 'reading', format('the attached table %s has lost its column %I. Attach it again', t.source, given_name)
    from tagrel._attached_columns where attachment_id = t.id and t.relation is not null and name is null
    union all
    select 'reading', format(
        'workers may not read %s. Run: grant usage on schema %s to %I; grant select on %1$s to %3$I',
        t.source, c.relnamespace::regnamespace, reader.rolname)
    where not has_schema_privilege(reader.oid, c.relnamespace, 'usage') or exists (
        select from tagrel._attached_columns
        where attachment_id = t.id and not has_column_privilege(reader.oid, t.relation, number, 'select'))
    union all
    select 'reading', format(
        'row security may hide rows of %s from workers. Run: alter role %I bypassrls', t.source, reader.rolname)
    where c.relrowsecurity and not (reader.rolsuper or reader.rolbypassrls)
      and (c.relforcerowsecurity or not pg_has_role(reader.oid, c.relowner, 'usage'))
    union all
    select 'trigger', format('the attached table %s is no longer followed, as it has %s', t.source, case
        when enabled is null then 'been replaced or has lost its trigger. Attach it again'
        else format('its trigger disabled. Run: alter table %s enable always trigger %I', t.source, t.trigger_name)
        end)
    from (select (select tgenabled from pg_trigger where tgrelid = t.relation and tgname = t.trigger_name)) g (enabled)
    where t.relation is not null and coalesce(enabled, 'D') = 'D'
) fault (kind, cause);

-- A digest of an attachment's tables, which changes when rows may have come or gone without a trigger firing. That
-- happens when a partition is truncated, dropped or added, when a table is rewritten or replaced, and when a fault
-- begins or ends. It changes with a renaming too, so that the new name is remembered.
create or replace function tagrel._shape(root integer) returns text
language sql stable set search_path = pg_catalog, pg_temp set jit = off as $$
    with recursive family (member) as (
        select relation from tagrel._attached_tables where root_id = root
        union select inhrelid from pg_inherits join family on inhparent = member)
    select md5(concat(
        array(select (oid::regclass, oid, relfilenode) from pg_class where oid = any (array(table family)) order by oid),
        array(select (number, name, type) from tagrel._attached_columns where root_id = root order by id),
        array(select cause from tagrel._attachment_faults where root_id = root order by 1)))
$$;

-- Images whose rows have gone -----------------------------------------------------------------------------------------

-- Whether an image's row has been deleted or given another key, and no worker has updated the image yet.
create or replace function tagrel._has_left(image_key text) returns boolean
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off
set jit = off cost 1 as $$
declare
    -- A page or a scene goes with its file.
    row_image constant text := coalesce((
        select key from tagrel.images where id = (select file_id from tagrel.images where key = image_key)), image_key);
begin
    return coalesce((
        select n.event <> 'arrived'
        from tagrel.attached_images i
        join tagrel.attachments a on a.id = i.attachment_id
        cross join lateral (
            select * from tagrel.noted_rows where row_key = substr(i.image_key, length(a.key_prefix) + 1) offset 0) n
        where i.image_key = row_image and n.attachment_id = a.id and n.event <> 'changed'
        order by n.id desc limit 1), false);
end $$;

-- The images that results may show. The first condition is evaluated once for a query. It is nearly always true, and
-- then _has_left is not called for any row.
create or replace view tagrel._images as
select * from tagrel.images
where not exists (select from tagrel.noted_rows where event in ('left', 'renamed')) or not tagrel._has_left(key);

create or replace view tagrel.attachment_status as
select a.source as table_name, a.key_prefix, a.mode,
    array(select source from tagrel.attachments where root_id = a.id and id <> a.id order by id) as related_tables,
    (select count(*) from tagrel.attached_images where attachment_id = a.id) as images,
    notes.keyed as pending, c.going_through is not null or notes.unknown > 0 as comparing,
    c.finished_at as compared_at, c.differences,
    (select string_agg(cause, '; ' order by cause) from tagrel._attachment_faults where root_id = a.id) as problem
from tagrel.attachments a
left join tagrel.comparisons c on c.attachment_id = a.id
cross join lateral (
    select count(row_key) as keyed, count(*) - count(row_key) as unknown from tagrel.noted_rows
    where attachment_id in (select id from tagrel.attachments where root_id = a.id)) notes
where a.parent_id is null;
comment on view tagrel.attachment_status is
    'The attached tables: the changes that wait for a worker, the last comparison, and what is wrong.';
