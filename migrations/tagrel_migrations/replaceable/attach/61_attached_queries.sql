-- Writing the queries that read an application's tables. Each table goes by the alias t and its attachment's id.

-- The tags in a value that is an array, a JSON array, or text with commas or semicolons between the tags.
create or replace function tagrel._tag_list(tags jsonb) returns text[]
language sql immutable set search_path = pg_catalog, pg_temp as $$
    select array(
        select btrim(tag) from unnest(case jsonb_typeof(tags)
            when 'array' then array(select jsonb_array_elements_text(tags))
            else regexp_split_to_array(tags #>> '{}', '[,;]') end) tag
        where tag ~ '\S')
$$;

-- A table with its alias, for a FROM clause.
create or replace function tagrel._aliased(attachment integer) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select format('%s t%s', relation::regclass, id) from tagrel._attached_tables where id = attachment
$$;

-- The FROM and WHERE clauses that join a related table to a row of the root table. The root itself is not in the FROM.
create or replace function tagrel._path(attachment integer, out tables text, out conditions text)
language sql stable set search_path = pg_catalog, pg_temp as $$
    with recursive chain as (
        select id, parent_id from tagrel.attachments where id = attachment
        union all select a.id, a.parent_id from tagrel.attachments a join chain on a.id = chain.parent_id)
    select string_agg(tagrel._aliased(t.id), ', '),
        string_agg(format('t%s.%I = t%s.%I', t.id, own.name, t.parent_id, link.name), ' and ')
    from chain t
    join tagrel._attached_columns own on own.attachment_id = t.id and own.role = 'key'
    join tagrel._attached_columns link on link.child_id = t.id
$$;

-- SQL for using a column's index. `sort_key` is the expression to order by. `condition` finds the rows that have one of
-- the values in the text array $1. A value that does not fit the column's type, as after a change of type, finds
-- nothing.
create or replace function tagrel._lookup(column_id integer, out sort_key text, out type text, out condition text)
language sql stable set search_path = pg_catalog, pg_temp as $$
    select sort_key, coalesce(known.type, 'text'), format(
        '%s = any (array(select given::%s from unnest($1) given where given ~ %L))',
        sort_key, coalesce(known.type, 'text'), coalesce(known.pattern, ''))
    from tagrel._attached_columns c
    join pg_type declared on declared.oid = c.type
    left join (values
        ('{smallint,integer,bigint}'::regtype[], 'bigint', '^-?[0-9]{1,19}$'),
        ('{numeric}', 'numeric', '^-?[0-9]+(\.[0-9]+)?$'),
        ('{uuid}', 'uuid', '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')
    ) known (declared_as, type, pattern)
        on coalesce(nullif(declared.typbasetype, 0), declared.oid) = any (known.declared_as)
    cross join format('t%s.%I%s', c.attachment_id, c.name, case when known.type is null then '::text' end) sort_key
    where c.id = column_id
$$;

create or replace function tagrel._key_lookup(root integer, out sort_key text, out type text, out condition text)
language sql stable set search_path = pg_catalog, pg_temp as $$
    select found.* from tagrel.attached_columns, tagrel._lookup(id) found where attachment_id = root and role = 'key'
$$;

-- The expression for what one column says of a photo: a list for tags and titles, and otherwise one value.
create or replace function tagrel._cell(c tagrel._attached_columns) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    cell text := format('t%s.%I', c.attachment_id, coalesce(c.name, c.given_name));
    as_text text := cell || '::text collate "default"';
    unless_blank text := format('case when %1$s ~ %2$L then btrim(%1$s) end', as_text, '\S');
    path record;
begin
    cell := case c.role
        when 'content' then cell || '::bytea'
        when 'tags' then format('tagrel._tag_list(to_jsonb(%s))', cell)
        when 'tag' then format('array[%L || %s]', coalesce(c.field || ':', ''), unless_blank)
        when 'title' then format('array[%s]', unless_blank)
        when 'item' then unless_blank
        else as_text end;
    if c.attachment_id = c.root_id then
        return cell;
    end if;
    path := tagrel._path(c.attachment_id);
    return format(case when c.role in ('tags', 'tag', 'title')
        then 'array(select distinct unnest(%s) from %s where %s order by 1)'
        else '(select min(%s) from %s where %s)' end, cell, path.tables, path.conditions);
end $$;

-- A query for the rows of an attached table, in the form of _mirrored_rows. If `source` is given, it is read in place
-- of the table. If no column is attached as the owner or the item, the application may set those on the image directly,
-- so the query returns the image's present values.
create or replace function tagrel._rows_query(root integer, source text default null) returns text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (
        select format(
            'select %1$s as image_key, %2$s as uri, %3$s as content, %4$s as owner, %5$s as item, '
            'array_remove(%6$s, null) as tags, array_remove(%7$s, null) as titles from %8$s '
            'left join lateral (select owner, item from tagrel.images where key = %1$s offset 0) own on true',
            (select quote_literal(key_prefix) from tagrel.attachments where id = root)
                || ' || ' || min(cell) filter (where role = 'key' and attachment_id = root),
            coalesce(min(cell) filter (where role = 'uri'), 'null::text'),
            coalesce(min(cell) filter (where role = 'content'), 'null::bytea'),
            coalesce(min(cell) filter (where role = 'owner'), 'own.owner'),
            coalesce(min(cell) filter (where role = 'item'), 'own.item'),
            coalesce(string_agg(cell, ' || ' order by id) filter (where role in ('tags', 'tag')), 'array[]::text[]'),
            coalesce(string_agg(cell, ' || ' order by id) filter (where role = 'title'), 'array[]::text[]'),
            coalesce(source || ' t' || root, tagrel._aliased(root)))
        from tagrel._attached_columns c, tagrel._cell(c) cell
        where root_id = root and role <> 'link' and (role <> 'key' or attachment_id = root));
end $$;

-- The rows with the keys in $1. Of rows that share a key, the same one is taken each time.
create or replace function tagrel._keyed_rows_query(root integer) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select format(
        'select distinct on (image_key) * from (%s where %s) found '
        'order by image_key, uri, octet_length(content), owner, item, tags, titles',
        tagrel._rows_query(root), (tagrel._key_lookup(root)).condition)
$$;

-- A query for the trigger. Given a row before ($1) and after ($2) a write, it returns the old key, the new key, and
-- whether the followed columns are unchanged. The columns are compared as bytes, which works for every type.
create or replace function tagrel._trigger_query(attachment integer) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select format('select ($1).%1$I::text, ($2).%1$I::text, row(%2$s)::record *= row(%3$s)::record',
        min(coalesce(name, given_name)) filter (where role = 'key'),
        string_agg('($1).' || quote_ident(name), ', '), string_agg('($2).' || quote_ident(name), ', '))
    from tagrel._attached_columns where attachment_id = attachment
$$;

-- Those of these keys that no row of the table has.
create or replace function tagrel._absent_keys(root integer, row_keys text[]) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    key record := tagrel._key_lookup(root);
    absent text[];
begin
    execute format('select array(select unnest($1) except select %s::text collate "default" from %s where %s)',
        key.sort_key, tagrel._aliased(root), key.condition)
    into absent using row_keys;
    return absent;
end $$;

-- The keys of the root table's rows that are joined to a related table's rows with these keys, or were until now.
create or replace function tagrel._keys_joined_to(attachment integer, related_keys text[]) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    link tagrel._attached_columns := (select c from tagrel._attached_columns c where child_id = attachment);
    path record := tagrel._path(link.attachment_id);
    row_keys text[];
begin
    execute format('select array(select distinct %s::text from %s where %s)',
        (tagrel._key_lookup(link.root_id)).sort_key, concat_ws(', ', path.tables, tagrel._aliased(link.root_id)),
        concat_ws(' and ', path.conditions, (tagrel._lookup(link.id)).condition))
    into row_keys using related_keys;
    return array_remove(row_keys, null);
end $$;
