-- Detaching an application's tables. As in attaching, the caller's own rights change the table.

-- Takes tagrel's triggers and column rights off some attachments' tables, and off those that they followed earlier.
create or replace function tagrel._release_tables(attachments integer[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    reader name := (select pg_get_userbyid(nspowner) from pg_namespace where nspname = 'tagrel');
    statement text;
begin
    for statement in
        select format('drop trigger %I on %s', tgname, tgrelid::regclass)
        from (select * from pg_trigger where tgfoid = 'tagrel._follow_attached'::regproc and tgparentid = 0 offset 0) t
        where tagrel._attachment_of(tgrelid, tgname) = any (attachments)
        union all
        select format('revoke select (%I) on %s from %I', c.name, t.relation::regclass, reader)
        from tagrel._attached_tables t join tagrel._attached_columns c on c.attachment_id = t.id
        where t.id = any (attachments) and has_column_privilege(t.relation, c.number, 'select with grant option')
          and not exists (select from tagrel._attached_tables where relation = t.relation and id <> all (attachments))
    loop
        execute statement;
    end loop;
end $$;

-- Whether an image, or one of its pages, holds something that its row did not give it, and that attaching again would
-- not bring back.
create or replace function tagrel._has_own_evidence(i tagrel.attached_images) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
    select exists (
        select from (
            select i.image_key, i.tags, i.titles
            union all select relative_key, '{}', '{}' from tagrel._relatives where key = i.image_key and is_part
        ) given (key, tags, titles)
        where exists (
            select from tagrel.judgments where image_key = given.key
            union all select from tagrel.user_tags where image_key = given.key and tag <> all (given.tags)
            union all select from tagrel.captions where image_key = given.key and text <> all (given.titles)
            union all select from tagrel.clicks where image_key = given.key
            union all select from tagrel.search_results where image_key = given.key))
$$;

create or replace function tagrel._end_attachment(attachment integer, keep_images boolean) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    a tagrel.attachments := (select a from tagrel.attachments a where id = attachment);
    ending integer[] := tagrel._with_dependents(attachment);
    kept bigint;
begin
    if exists (
        select from tagrel._attached_tables t join pg_trigger on tgrelid = relation and tgname = trigger_name
        where id = attachment
    ) then
        raise insufficient_privilege using message = format('%s still has tagrel''s trigger', a.source);
    end if;
    perform tagrel._lock('attachment ' || a.root_id);
    delete from tagrel.images where key in (
        select image_key from tagrel.attached_images i
        where attachment_id = attachment and (
            not (adopted or coalesce(keep_images, tagrel._has_own_evidence(i)))
            or (tagrel._has_left(image_key) and not tagrel._awaits_renaming(a, image_key))));
    update tagrel.attached_images set attachment_id = null, kept_from = a.source where attachment_id = attachment;
    get diagnostics kept = row_count;
    if kept > 0 and keep_images is null then
        raise notice '% of the images of % stay, because they hold what the table did not give them', kept, a.source;
    end if;
    delete from tagrel.failed_jobs where kind in ('attach', 'follow', 'compare') and subject = attachment;
    delete from tagrel.noted_rows where attachment_id = any (ending);
    delete from tagrel.attachments where id = attachment;
    -- If it was a related table, the comparison takes away the tags that it gave.
    perform tagrel._remember_tables(id), tagrel._note(root, 'unknown', null)
    from tagrel.attachments root where id = a.root_id;
end $$;

create or replace function tagrel._detach(attachment integer, keep_images boolean) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._release_tables(tagrel._with_dependents(attachment));
    select tagrel._end_attachment(attachment, keep_images);
$$;

create or replace function tagrel.detach("table" regclass, keep_images boolean default null) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    related integer[] := array(
        select id from tagrel._attached_tables where relation = "table" and parent_id is not null);
begin
    perform tagrel._detach(id, keep_images)
    from unnest(related || tagrel._attachment_for("table", required => related = '{}')) id where id is not null;
end $$;
comment on function tagrel.detach is
    'Stops following a table. Images with judgments or other evidence of their own stay; keep_images keeps all or none.';

create or replace function tagrel.detach_dropped(table_name text, keep_images boolean default null) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._detach(id, keep_images) from tagrel._attached_tables where source = table_name and relation is null;
    if not found then
        raise undefined_object using message = format('no attached table named %s has been dropped', table_name),
            hint = 'Give the name as tagrel.attachment_status has it.';
    end if;
end $$;
comment on function tagrel.detach_dropped is 'Detaches a table that has been dropped, which detach cannot name.';
