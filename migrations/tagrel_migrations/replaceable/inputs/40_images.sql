-- Adding images.

create or replace function tagrel.add_image(
    key text, uri text default null, content bytea default null, tags text[] default null, owner text default null,
    item text default null
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
begin
    insert into tagrel.images (key, uri, content, owner, item)
    values (add_image.key, add_image.uri, add_image.content, add_image.owner, add_image.item)
    on conflict (key) do nothing;
    if not found then
        -- A new location replaces stored bytes, and new bytes a location.
        update tagrel.images set uri = add_image.uri, content = add_image.content
        where key = add_image.key and num_nonnulls(add_image.uri, add_image.content) > 0
          and (uri, content) is distinct from (add_image.uri, add_image.content);
        update tagrel.images set owner = coalesce(add_image.owner, owner), item = coalesce(add_image.item, item)
        where key = add_image.key
          and (owner, item) is distinct from (coalesce(add_image.owner, owner), coalesce(add_image.item, item));
    end if;
    insert into tagrel.user_tags (image_key, tag, position)
    select add_image.key, tag, place from unnest(add_image.tags) with ordinality given (tag, place) where tag ~ '\S'
    on conflict do nothing;
    return (select id from tagrel.images where key = add_image.key);
end $$;
comment on function tagrel.add_image is
    'Adds or updates an image, adds its owner tags, and returns its id. Safe to repeat.';

create or replace function tagrel.allow_root(location text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    -- The location is not repeated in the message, as it may hold a password.
    if location ~* '^https?://' and location !~* '^https://[^/?#@*\s]+(/[^?#]*)?$' then
        raise invalid_parameter_value using
            message = 'an address that is a root must be https://, one host and a path, with no user, password or query';
    end if;
    insert into tagrel.roots (location) values (coalesce(nullif(rtrim(location, '/'), ''), location))
    on conflict do nothing;
end $$;
comment on function tagrel.allow_root is 'Lets workers read images under a folder, or an s3:// or https:// prefix.';

create or replace function tagrel.retry_failures(image_key text default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    own_id constant bigint := (select id from tagrel.images where key = image_key);
    sought constant bigint[] := own_id || array(select id from tagrel.images where file_id = own_id);
    retried integer;
begin
    with again as (
        delete from tagrel.failed_jobs where (kind, subject) in (
            select kind, subject from tagrel._failures where kind in (select kind from tagrel.job_kinds)
            and (image_key is null or image_id = any (sought)))
        returning kind, subject)
    insert into tagrel.jobs (kind, subject) select * from again;
    get diagnostics retried = row_count;
    perform tagrel._wake_dispatchers();
    return retried;
end $$;
comment on function tagrel.retry_failures is 'Queues failed jobs again: those of one image with its pages, or all.';

-- Removes some images, and gives what people said of them to another.
create or replace function tagrel._merge_images(kept_key text, leaving text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    -- Nobody may add to an image between the handing over and its removal.
    perform from tagrel.images where key = any (leaving) order by id for update;

    -- Where the kept image has a value of a field, a copy's other value would only contradict it.
    insert into tagrel.user_tags (image_key, tag)
    select distinct on (u.name) kept_key, u.tag from tagrel._owner_tags u left join tagrel.relations r using (name)
    where u.image_key = any (leaving) and not exists (
        select from tagrel._owner_tags own left join tagrel.relations related using (name)
        where own.image_key = kept_key and (own.name = u.name or related.field = r.field))
    order by u.name, u.tag on conflict do nothing;
    insert into tagrel.captions select kept_key, text from tagrel.captions where image_key = any (leaving)
    except select image_key, text from tagrel.captions where image_key = kept_key;
    update tagrel.clicks set image_key = kept_key where image_key = any (leaving);
    insert into tagrel.search_results (image_key, query, rank, engine)
    select kept_key, query, rank, engine from tagrel.search_results where image_key = any (leaving) on conflict do nothing;

    -- A judgment keeps its id, and so its turn among the others. A copy may be turned or cropped, so no box is kept.
    with taken as (delete from tagrel.judgments where image_key = any (leaving) returning *)
    insert into tagrel.judgments (id, image_key, tag, relevant, reviewer, judged_at, proposed_by)
    select id, kept_key, tag, relevant, reviewer, judged_at, proposed_by from taken;

    delete from tagrel.images where key = any (leaving);
end $$;
