-- Copies. The `match` step compares each new preview with the others, and joins the groups of those that agree.
-- Whoever changes the groups holds the lock 'copies'.

create or replace view tagrel.duplicates as
select f.group_id, i.key as image_key
from tagrel.fingerprints f join tagrel._images i on i.id = f.image_id
where f.group_id is not null and exists (
    select from tagrel.fingerprints other join tagrel._images shown on shown.id = other.image_id
    where other.group_id = f.group_id and other.image_id <> f.image_id)
  -- Two files are no copies for having one cover sheet. So a page is listed only as the copy of a picture on its own.
  and (i.file_id is null or f.group_id in (
      select group_id from tagrel.fingerprints join tagrel._images whole on whole.id = image_id
      where group_id is not null and whole.file_id is null));
comment on view tagrel.duplicates is 'Groups of copies of one picture: resized, re-encoded, turned, mirrored or slightly cropped.';

create or replace view tagrel.separated_images as
select own.key as image_key, other.key as other_key
from tagrel.non_copies join tagrel._images own on own.id = image_id join tagrel._images other on other.id = other_id;
comment on view tagrel.separated_images is 'Each image that a person set apart, with each image that it is no copy of.';

create or replace function tagrel._ids_of(image_keys text[]) returns bigint[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    unknown text;
begin
    select key into unknown from unnest(image_keys) key where not exists (select from tagrel.images i where i.key = key.key);
    if found then
        raise no_data_found using message = format('there is no image %L', unknown);
    end if;
    return array(select id from tagrel.images where key = any (image_keys));
end $$;

create or replace function tagrel.separate_images(image_keys text[], separate boolean default true) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    ids constant bigint[] := tagrel._ids_of(image_keys);
    moved bigint[];
    shared record;
begin
    perform tagrel._lock('copies');
    if separate is false then
        -- They are compared afresh, since either side may have other pixels by now.
        with undone as (delete from tagrel.non_copies where image_id = any (ids) returning image_id)
        select array(select distinct image_id from undone) into moved;
        update tagrel.fingerprints set fingerprint = null, group_id = null where image_id = any (moved);
        perform tagrel._enqueue('match'), tagrel._resurvey(moved, new_pixels => true) where moved <> '{}';
        return;
    end if;
    for shared in
        select array_agg(image_id) filter (where image_id = any (ids)) as leaving,
            array_agg(image_id) filter (where image_id <> all (ids)) as staying
        from tagrel.fingerprints where group_id in (select group_id from tagrel.fingerprints where image_id = any (ids))
        group by group_id
    loop
        if shared.staying is null and cardinality(shared.leaving) > 1 and not exists (
            select from tagrel.non_copies where image_id = any (shared.leaving)
        ) then
            raise invalid_parameter_value using message = 'these images are a whole group, so none is left to differ from',
                hint = 'Name only those that should leave it.';
        end if;
        continue when shared.staying is null;
        insert into tagrel.non_copies select own, other from unnest(shared.leaving) own, unnest(shared.staying) other
        on conflict do nothing;
        update tagrel.fingerprints set group_id = (select nextval('tagrel.copy_groups'))
        where image_id = any (shared.leaving);
        -- Copies were one example, so what was learned from them together is out of date.
        perform tagrel._resurvey(shared.leaving || shared.staying, new_pixels => true);
    end loop;
end $$;
comment on function tagrel.separate_images is
    'Says for good that these images are no copies of the rest of their group; false takes that back.';

-- The copies that keep_copy removes. A page or a scene stays, since it is a part of its file.
create or replace function tagrel._spare_copies(kept_key text, removed_keys text[]) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    kept_id constant bigint := (tagrel._ids_of(array[kept_key]))[1];
    spare constant text[] := array(
        select key from tagrel.fingerprints join tagrel._images on id = image_id
        where group_id = (select group_id from tagrel.fingerprints where image_id = kept_id)
          and id <> kept_id and file_id is null order by key);
    stranger text;
begin
    select key into stranger from unnest(removed_keys) key
    where key <> all (spare) and exists (select from tagrel.images i where i.key = key.key);
    if found then
        raise invalid_parameter_value using message = format('%L is no copy of %L that could be removed', stranger, kept_key);
    end if;
    return array(select key from unnest(spare) key where removed_keys is null or key = any (removed_keys));
end $$;

create or replace function tagrel.keep_copy(kept_key text, removed_keys text[] default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    leaving text[];
begin
    perform tagrel._lock('copies');
    leaving := tagrel._spare_copies(kept_key, removed_keys);
    -- What people said of a page goes to the same picture in the kept file, wherever it is there.
    perform tagrel._merge_images(heir.key, array_agg(part.key))
    from tagrel.images part join tagrel.fingerprints own on own.image_id = part.id, lateral (
        select key from tagrel.images i join tagrel.fingerprints f on f.image_id = i.id
        where f.group_id = own.group_id and i.file_id = (select id from tagrel.images where key = kept_key)
        order by i.id limit 1) heir
    where part.file_id in (select id from tagrel.images where key = any (leaving)) group by heir.key;
    perform tagrel._merge_images(kept_key, leaving);
    return cardinality(leaving);
end $$;
comment on function tagrel.keep_copy is
    'Removes some or all of an image''s copies, and gives it their tags, captions, clicks and judgments. Returns how many.';
