-- Following an application's own table.

-- An array, a JSON array, or text with commas or semicolons between the tags.
create or replace function tagrel._tag_list(tags jsonb) returns text[]
language sql immutable set search_path = pg_catalog, pg_temp as $$
    select array(
        select btrim(tag) from unnest(case jsonb_typeof(tags)
            when 'array' then array(select jsonb_array_elements_text(tags))
            else regexp_split_to_array(tags #>> '{}', '[,;]') end) tag
        where tag ~ '\S')
$$;

-- Brings one row of an attached table into tagrel. Whatever is wrong with it becomes a failure, never an error.
create or replace function tagrel._mirror_row(attachment integer, old_row anyelement, new_row anyelement)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    a tagrel.attachments;
    was record;
    now_is record;
    old_key text;
    new_key text;
    new_tags text[];
begin
    select * into strict a from tagrel.attachments where id = attachment;
    execute format('select %s from (select ($1).*) r', a.columns) into was using old_row;
    execute format('select %s from (select ($1).*) r', a.columns) into now_is using new_row;
    if num_nonnulls(old_row, new_row) = 2 and was is not distinct from now_is then
        return;
    end if;
    old_key := a.key_prefix || was.key;
    new_key := a.key_prefix || now_is.key;
    delete from tagrel.failed_jobs where kind = 'attach' and subject = a.id and label in (old_key, new_key);
    if new_key is null then
        delete from tagrel.images where key = old_key
          and key in (select image_key from tagrel.attached_images where attachment_id = a.id);
        if num_nonnulls(new_row) = 1 then
            raise 'a row has no key';
        end if;
        return;
    end if;
    if old_key <> new_key then
        update tagrel.images set key = new_key where key = old_key
          and key in (select image_key from tagrel.attached_images where attachment_id = a.id);
    end if;
    if exists (select from tagrel.attached_images where image_key = new_key and attachment_id <> a.id) then
        raise 'another attached table has this key; attach with a key_prefix';
    end if;
    insert into tagrel.images as i (key, uri, content, owner) values (new_key, now_is.uri, now_is.content, now_is.owner)
    on conflict (key) do update set uri = excluded.uri, content = excluded.content, owner = excluded.owner
    where (i.uri, i.content, i.owner) is distinct from (excluded.uri, excluded.content, excluded.owner);
    new_tags := tagrel._tag_list(now_is.tags);
    delete from tagrel.user_tags u using tagrel.attached_images before
    where u.image_key = new_key and before.image_key = new_key and u.tag = any (before.tags) and u.tag <> all (new_tags);
    perform tagrel.add_image(new_key, tags => new_tags);
    insert into tagrel.attached_images values (new_key, a.id, new_tags)
    on conflict (image_key) do update set tags = excluded.tags;
exception when others then
    insert into tagrel.failed_jobs (kind, subject, label, error, attempts)
    values ('attach', attachment, left(coalesce(new_key, old_key), 2000), format('%s: %s', a.source, sqlerrm), 1);
end $$;

create or replace function tagrel._unmirror(attachment integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    delete from tagrel.images
    where key in (select image_key from tagrel.attached_images where attachment_id = attachment);
    delete from tagrel.failed_jobs where kind = 'attach' and subject = attachment;
$$;

create or replace function tagrel._follow_attached() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if tg_op = 'TRUNCATE' then
        perform tagrel._unmirror(tg_argv[0]::integer);
    else
        perform tagrel._mirror_row(tg_argv[0]::integer, old, new);
    end if;
    return null;
end $$;

-- The attachment that a table's trigger feeds, whatever the table is called by now.
create or replace function tagrel._attachment_of(source regclass) returns integer
language sql stable set search_path = pg_catalog, pg_temp as $$
    select convert_from(rtrim(tgargs, '\x00'), 'utf8')::integer from pg_trigger
    where tgrelid = source and tgname = 'tagrel_follow';
$$;

create or replace function tagrel._begin_attachment(
    source regclass, key_prefix text, key_column name, uri_column name, content_column name, tags_column name,
    owner_column name
) returns integer language sql security definer set search_path = pg_catalog, pg_temp as $$
    update tagrel.attachments set source = _begin_attachment.source::text
    where id = tagrel._attachment_of(_begin_attachment.source);
    insert into tagrel.attachments (source, key_prefix, columns) values (source::text, key_prefix, format(
        '%s::text as key, %s::text as uri, %s::bytea as content, to_jsonb(%s) as tags, %s::text as owner',
        quote_ident(key_column), coalesce(quote_ident(uri_column), 'null'),
        coalesce(quote_ident(content_column), 'null'), coalesce(quote_ident(tags_column), 'null::text'),
        coalesce(quote_ident(owner_column), 'null')))
    on conflict (source) do update set key_prefix = excluded.key_prefix, columns = excluded.columns
    returning id;
$$;

-- The backfill is bulk work, though it arrives row by row.
create or replace function tagrel._end_backfill() returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    update tagrel.jobs set urgent = false where urgent and queued_at = now() and lease is null;
$$;

create or replace function tagrel._end_attachment(attached regclass, keep_images boolean) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._unmirror(id) from tagrel.attachments where id = tagrel._attachment_of(attached) and not keep_images;
    delete from tagrel.attachments where id = tagrel._attachment_of(attached);
$$;

-- attach and detach run with the caller's rights, so nobody can follow a table that they may not read.
create or replace function tagrel.attach(
    "table" regclass, key_column name, uri_column name default null, content_column name default null,
    tags_column name default null, owner_column name default null, key_prefix text default ''
) returns bigint language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    attachment integer;
    missing name;
    copied bigint;
begin
    select wanted into missing
    from unnest(array[key_column, uri_column, content_column, tags_column, owner_column]) wanted
    where wanted is not null
      and not exists (select from pg_attribute where attrelid = "table" and attname = wanted and not attisdropped);
    if found then
        raise undefined_column using message = format('%s has no column %I', "table", missing);
    elsif key_column is null or num_nonnulls(uri_column, content_column) = 0 then
        raise invalid_parameter_value using message = 'attach needs a key_column, and a uri_column or a content_column';
    end if;
    attachment := tagrel._begin_attachment(
        "table", key_prefix, key_column, uri_column, content_column, tags_column, owner_column);
    execute format(
        'create or replace trigger tagrel_follow after insert or update or delete on %1$s '
        'for each row execute function tagrel._follow_attached(%2$s); '
        'create or replace trigger tagrel_follow_truncate after truncate on %1$s '
        'execute function tagrel._follow_attached(%2$s)', "table", attachment);
    execute format('select count(tagrel._mirror_row($1, null, r.*)) from %s r', "table") into copied using attachment;
    perform tagrel._end_backfill();
    return copied;
end $$;
comment on function tagrel.attach is 'Copies a table''s images into tagrel and follows its changes. Returns the rows read.';

create or replace function tagrel.detach("table" regclass, keep_images boolean default false) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if not exists (select from pg_trigger where tgrelid = "table" and tgname = 'tagrel_follow') then
        raise undefined_object using message = format('%s is not attached', "table");
    end if;
    perform tagrel._end_attachment("table", keep_images);
    execute format('drop trigger tagrel_follow on %1$s; drop trigger tagrel_follow_truncate on %1$s', "table");
end $$;
comment on function tagrel.detach is 'Stops following a table, and removes its images unless keep_images.';
