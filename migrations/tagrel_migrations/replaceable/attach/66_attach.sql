-- Attaching an application's tables.
--
-- These functions run with the caller's rights, so nobody can attach a table that they may not read. The function that
-- stores an attachment runs with tagrel's rights. To be safe it requires the table to have tagrel's trigger already,
-- which only a caller with rights on the table can have created.

-- The attachment that a table's trigger feeds, whatever the table is called by now.
create or replace function tagrel._attachment_of(source regclass, name name default 'tagrel_follow') returns integer
language sql stable set search_path = pg_catalog, pg_temp as $$
    select split_part(encode(tgargs, 'escape'), '\000', 1)::integer from pg_trigger
    where tgrelid = source and tgname = name;
$$;

-- A table's attachment: the one of its name, or else the one that it had under another name.
create or replace function tagrel._attachment_for(source regclass, required boolean default true) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    root integer := (
        select id from tagrel.attachments a
        where parent_id is null and ($1::text in (a.source, a.last_name) or id = tagrel._attachment_of($1))
        order by a.source = $1::text desc limit 1);
begin
    if root is null and required then
        raise undefined_object using message = format('%s is not attached', source);
    end if;
    return root;
end $$;

create or replace function tagrel._new_attachment_id() returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select nextval(pg_get_serial_sequence('tagrel.attachments', 'id'))::integer
$$;

-- The columns that were given, as a JSON list of their roles, names and fields. A field's column lends it its name.
create or replace function tagrel._column_list(names_by_role jsonb, field_columns name[], field text default null)
returns jsonb language sql immutable set search_path = pg_catalog, pg_temp as $$
    select jsonb_agg(given) from (
        select key as role, value as name, case key when 'tag' then field end as field
        from jsonb_each_text(names_by_role)
        union all select 'tag', name, name from unnest(field_columns) name
    ) given where name is not null
$$;

-- Checks that the caller can read these columns, and passes that right on to workers as far as the caller may.
create or replace function tagrel._share_columns(source regclass, columns jsonb) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    reader name := (select pg_get_userbyid(nspowner) from pg_namespace where nspname = 'tagrel');
    its_schema regnamespace := (select relnamespace from pg_class where oid = source);
    c tagrel.attached_columns;
begin
    if its_schema = 'tagrel'::regnamespace or not exists (
        select from pg_class where oid = source and relkind in ('r', 'p', 'f') and relpersistence <> 't'
    ) then
        raise wrong_object_type using message = format('%s is not a lasting table of your own', source);
    end if;
    for c in select * from jsonb_populate_recordset(null::tagrel.attached_columns, columns) loop
        if not exists (select from pg_attribute where attrelid = source and attname = c.name and not attisdropped) then
            raise undefined_column using message = format('%s has no column %I', source, c.name);
        end if;
        execute format('select %I from %s where false', c.name, source);
        if not has_column_privilege(reader, source, c.name, 'select')
            and has_column_privilege(source, c.name, 'select with grant option') then
            execute format('grant select (%I) on %s to %I', c.name, source, reader);
        end if;
        if c.role in ('key', 'link') and not exists (
            select from pg_index join pg_attribute on attrelid = indrelid and attnum = indkey[0]
            where indrelid = source and attname = c.name
        ) then
            raise warning 'no index of % begins with %, so workers will read all of it for each batch of changes',
                source, quote_ident(c.name);
        end if;
    end loop;
    if not has_schema_privilege(reader, its_schema, 'usage')
        and has_schema_privilege(its_schema, 'usage with grant option') then
        execute format('grant usage on schema %s to %I', its_schema, reader);
    end if;
end $$;

-- Creating a trigger waits for open transactions, and new writers queue behind it. So this gives up after a second.
create or replace function tagrel._add_triggers_briefly(source regclass, attachment integer, name text, is_root boolean)
returns void language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = '1s' as $$
begin
    perform tagrel._add_triggers(source, attachment, name, is_root);
exception when lock_not_available then
    raise lock_not_available using hint = 'Try again when it has ended.', message = format(
        'an open transaction has written to %s, and waiting for it would hold up other writers', source);
end $$;

-- Gives all of an attachment's images another prefix. When the prefix grows the longest keys change first, and when it
-- shrinks the shortest do. So a new key never collides with an old one that has yet to change.
create or replace function tagrel._change_prefix(a tagrel.attachments, new_prefix text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    image_keys text[];
    cause text;
begin
    for image_keys in
        select array_agg(image_key) from tagrel.attached_images where attachment_id = a.id
        group by length(image_key) order by length(image_key) * sign(length(a.key_prefix) - length(new_prefix))
    loop
        update tagrel.images set key = new_prefix || substr(key, length(a.key_prefix) + 1) where key = any (image_keys);
    end loop;
    delete from tagrel.failed_jobs where kind = 'attach' and subject = a.id;
exception when unique_violation then
    get stacked diagnostics cause = pg_exception_detail;
    raise unique_violation using
        message = format('the images of %s cannot take the prefix %L: %s', a.source, new_prefix, cause);
end $$;

-- Stores an attachment in place of the one with its id, and asks for a comparison.
create or replace function tagrel._store_attachment(
    source regclass, trigger_name name, columns jsonb, key_prefix text, mode text, parent integer default null,
    link_column name default null
) returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    attachment integer := tagrel._attachment_of(source, trigger_name);
    root integer := coalesce((select root_id from tagrel.attachments where id = parent), attachment);
    stored tagrel.attachments;
    old_key name := (select name from tagrel._attached_columns where attachment_id = attachment and role = 'key');
begin
    if attachment is null then
        raise insufficient_privilege using message = format('%s has no trigger of tagrel''s', source);
    end if;
    perform tagrel._lock('attachment ' || root);
    if old_key is not null and not columns @> jsonb_build_array(jsonb_build_object('role', 'key', 'name', old_key))
        and exists (select from tagrel.attached_images where attachment_id = attachment)
    then
        raise object_not_in_prerequisite_state using
            message = format('the images of %s have their keys from the column %I', source, old_key),
            hint = 'Other keys make other images, without their judgments. If that is meant, detach the table first.';
    end if;
    perform tagrel._change_prefix(a, key_prefix) from tagrel.attachments a
    where id = attachment and a.key_prefix <> key_prefix;
    insert into tagrel.attachments (id, root_id, parent_id, source, key_prefix, mode) overriding system value
    values (attachment, root, parent, source::text, key_prefix, mode)
    on conflict (id) do update set source = excluded.source, key_prefix = excluded.key_prefix,
        parent_id = excluded.parent_id, mode = excluded.mode
    returning * into stored;
    delete from tagrel.attached_columns where (attachment_id = attachment and role <> 'link') or child_id = attachment;
    insert into tagrel.attached_columns (attachment_id, role, name, field, child_id)
    select attachment, role, name, field, null from jsonb_populate_recordset(null::tagrel.attached_columns, columns)
    union all
    select parent, 'link', link_column, null, attachment where parent is not null;
    perform tagrel.add_field(field) from tagrel.attached_columns
    where attachment_id = attachment and tagrel.normalize_tag(field) not in (select name from tagrel.fields)
      and field is not null;
    perform tagrel._remember_tables(root), tagrel._note(stored, 'unknown', null);
end $$;

create or replace function tagrel._require_readable(root integer) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    fault text := (select min(cause) from tagrel._attachment_faults where root_id = root and kind = 'reading');
    path record;
begin
    if fault is not null then
        raise insufficient_privilege using message = fault;
    end if;
    -- The queries are tried now, because two joined columns may have types that cannot be compared, and a column may
    -- have a type that does not fit its role.
    execute tagrel._rows_query(root) || ' where false';
    for path in select p.* from tagrel.attachments, tagrel._path(id) p where root_id = root and id <> root loop
        execute format('select from %s, %s where %s limit 0', tagrel._aliased(root), path.tables, path.conditions);
    end loop;
end $$;

-- Copies a table's existing rows when it is attached in the immediate mode. Returns how many rows were read.
create or replace function tagrel._copy_table(source regclass, root integer) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    copied bigint := tagrel._mirror_query(root, tagrel._rows_query(root));
begin
    if not row_security_active(source) then
        execute format(
            'select tagrel._unmirror($1, array(select image_key from tagrel.attached_images where attachment_id = $1 '
            'except select image_key from (%s) present))', tagrel._rows_query(root)) using root;
    end if;
    perform tagrel._count_as_bulk();
    return copied;
end $$;

create or replace function tagrel.attach(
    "table" regclass, key_column name, uri_column name default null, content_column name default null,
    tags_column name default null, owner_column name default null, key_prefix text default '', mode text default null,
    item_column name default null, title_column name default null, field_columns name[] default null
) returns bigint language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    root integer := tagrel._attachment_for("table", required => false);
    chosen_mode text := coalesce(mode, (select a.mode from tagrel.attachments a where id = root), 'immediate');
    columns jsonb := tagrel._column_list(jsonb_build_object(
        'key', key_column, 'uri', uri_column, 'content', content_column, 'tags', tags_column, 'owner', owner_column,
        'item', item_column, 'title', title_column), field_columns);
    total bigint;
begin
    perform tagrel._share_columns("table", columns);
    if key_column is null or num_nonnulls(uri_column, content_column) = 0 then
        raise invalid_parameter_value using message = 'attach needs a key_column, and a uri_column or a content_column';
    elsif chosen_mode not in ('immediate', 'light') then
        raise invalid_parameter_value using message = format('the mode is immediate or light, not %L', mode);
    end if;
    root := coalesce(root, tagrel._new_attachment_id());
    if chosen_mode = 'light' then
        execute format('select count(*) from %s', "table") into total;  -- before writers have to wait
        perform tagrel._add_triggers_briefly("table", root, 'tagrel_follow', is_root => true);
    else
        perform tagrel._add_triggers("table", root, 'tagrel_follow', is_root => true);
    end if;
    perform tagrel._store_attachment("table", 'tagrel_follow', columns, coalesce(key_prefix, ''), chosen_mode);
    if chosen_mode = 'immediate' then
        return tagrel._copy_table("table", root);
    end if;
    perform tagrel._require_readable(root);
    return total;
end $$;
comment on function tagrel.attach is
    'Follows a table of photos, in its own transactions (immediate) or through workers (light). Returns its rows.';

-- One of the tables of an attachment, by its name or by the name that it had.
create or replace function tagrel._member_for(root integer, source regclass) returns integer
language sql stable set search_path = pg_catalog, pg_temp as $$
    select id from tagrel._attached_tables where root_id = root and (relation = $2 or table_oid = $2)
    order by relation = $2 desc limit 1
$$;

-- An attachment and the related tables that are reached through it.
create or replace function tagrel._with_dependents(attachment integer) returns integer[]
language sql stable set search_path = pg_catalog, pg_temp as $$
    with recursive below (id) as (
        select attachment union select a.id from tagrel.attachments a join below on a.parent_id = below.id)
    select array(table below)
$$;

create or replace function tagrel.attach_related(
    "table" regclass, related regclass, related_column name, equals_column name, through regclass default null,
    tag_column name default null, field text default null, tags_column name default null,
    field_columns name[] default null, title_column name default null, item_column name default null,
    owner_column name default null
) returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    root integer := tagrel._attachment_for("table");
    parent integer := case when through is null then root else tagrel._member_for(root, through) end;
    attachment integer := coalesce(tagrel._member_for(root, related), tagrel._new_attachment_id());
    trigger_name text := 'tagrel_follow_' || attachment;
    columns jsonb := tagrel._column_list(jsonb_build_object(
        'key', related_column, 'tag', tag_column, 'tags', tags_column, 'title', title_column, 'item', item_column,
        'owner', owner_column), field_columns, field);
begin
    if num_nulls(related, related_column, equals_column) > 0 then
        raise invalid_parameter_value using
            message = 'attach_related needs a table, its related_column, and the equals_column that matches it';
    elsif field is not null and tag_column is null then
        raise invalid_parameter_value using message = 'a field needs the tag_column that holds its values';
    elsif parent is null then
        raise undefined_object using message = format('%s is not related to %s yet; attach it first', through, "table");
    elsif parent = any (tagrel._with_dependents(attachment)) then
        raise invalid_parameter_value using message = format('%s cannot be reached through itself', related);
    end if;
    perform tagrel._share_columns(related, columns);
    perform tagrel._share_columns(
        coalesce(through, "table"), tagrel._column_list(jsonb_build_object('link', equals_column), null));
    perform tagrel._add_triggers_briefly(related, attachment, trigger_name, is_root => false);
    perform tagrel._store_attachment(related, trigger_name, columns, '', 'light', parent, equals_column);
    perform tagrel._require_readable(root);
end $$;
comment on function tagrel.attach_related is
    'Follows a table of tags or other facts about the photos, joined to an attached one directly or through another.';

create or replace function tagrel.compare_attached("table" regclass default null) returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select count(tagrel._note(a, 'unknown', null))::integer
    from tagrel.attachments a
    right join tagrel._attachment_for("table", required => "table" is not null) asked on coalesce(a.id = asked, true)
    where a.id = a.root_id
$$;
comment on function tagrel.compare_attached is
    'Has workers check the images of one attached table, or of all, against their rows. Returns the number of tables.';

-- An upgrade writes the triggers' queries afresh.
select tagrel._remember_tables(id) from tagrel.attachments where parent_id is null;
