-- A file with several pictures keeps its row in tagrel.images, with what people wrote about it and no vector. Each of its
-- pages or scenes is a part: an image whose key is the file's and a fragment, and whose item is the file's.
--
-- A file shows a tag when some part does. So its scores are those of its best parts, a yes to a part counts for the file,
-- and a no to the file counts for every part.

-- A part's item. It is the file's key, unless a person has given the file an item.
create or replace function tagrel._item_of_parts(key text, item text) returns text
language sql immutable return coalesce(item, right(key, 500));

create or replace function tagrel._follow_file() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if exists (select from tagrel.images where file_id = new.id) then
        -- The statement that changed the file's key may have changed theirs too, so only the fragment is kept.
        update tagrel.images
        set key = new.key || '#' || split_part(key, '#', -1), owner = new.owner,
            item = tagrel._item_of_parts(new.key, new.item)
        where file_id = new.id;
    end if;
    return null;
end $$;

create or replace trigger follow_file after update of key, owner, item on tagrel.images for each row
when (new.file_id is null and (old.key, old.owner, old.item) is distinct from (new.key, new.owner, new.item))
execute function tagrel._follow_file();

-- Each part with its file, and each file with its parts. The last condition is evaluated once for a query, and spares a
-- collection of photos every look-up.
create or replace view tagrel._relatives as
select * from (
    select part.id, part.key, file.id as relative_id, file.key as relative_key, false as is_part
    from tagrel.images part join tagrel.images file on file.id = part.file_id where part.file_id is not null
    union all
    select file.id, file.key, part.id, part.key, true
    from tagrel.images file join tagrel.images part on part.file_id = file.id where part.file_id is not null
) pairs where (select file_id from tagrel.images where file_id is not null order by file_id limit 1) is not null;

-- The images of which a judgment may speak, each perhaps several times.
create or replace view tagrel._judged_images as
select image_key from tagrel.judgments
union all
select r.key from tagrel._relatives r join tagrel.judgments j on j.image_key = r.relative_key and j.relevant = r.is_part;

create or replace function tagrel._relatives_of(image_ids bigint[]) returns bigint[] language sql stable as $$
    select array(select distinct relative_id from tagrel._relatives where id = any (image_ids) order by 1)
$$;

-- These images, and all that are in one file with any of them.
create or replace function tagrel._whole_files(image_ids bigint[]) returns bigint[] language plpgsql stable as $$
begin
    return array(
        with files as (select distinct coalesce(file_id, id) as id from tagrel.images where id = any (image_ids))
        select id from files union all select part.id from files join tagrel.images part on part.file_id = files.id);
end $$;
