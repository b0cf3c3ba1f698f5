-- How a picture comes to be read.
--
--   queued   The describe step queues a `transcribe` job for each new or changed picture, and so does a change of the
--            settings. It is never urgent, and comes after all other work.
--   read     The worker takes a PDF's own text, and otherwise asks the picture's vector whether to recognise it.
--   stored   A search finds the words at once. They become evidence in one survey, when no picture is left to read.
--   dropped  A reading goes with the pixels that it came from. Turning the setting off keeps it.

-- A name or the first bytes tell a PDF, so that no other file need be fetched to find out.
create or replace view tagrel._pictures_to_read as
select i.id as image_id, i.file_id,
    (select coalesce(substr(content, 1, 5) = '%PDF-', uri ~* '\.pdf($|\?)', false) from tagrel.images
     where id = coalesce(i.file_id, i.id)) as seems_pdf
from tagrel.images i join tagrel.descriptions d on d.image_id = i.id
where d.preview is not null and (select true from tagrel.vectors where image_id = i.id limit 1);

-- Null stands for all images. Without a text model nothing can tell which pictures have words, so only PDFs are queued.
create or replace function tagrel._queue_readings(image_ids bigint[], has_text_model boolean) returns void
language plpgsql set search_path = pg_catalog, pg_temp set plan_cache_mode = force_custom_plan as $$
declare
    setting constant text := (select value #>> '{}' from tagrel.settings where name = 'reading');
    with_pages constant bigint[] := image_ids || array(select id from tagrel.images where file_id = any (image_ids));
begin
    if setting <> 'off' then
        perform tagrel._enqueue('transcribe', array(
            select image_id from tagrel._pictures_to_read
            where (image_ids is null or image_id = any (with_pages)) and (has_text_model or setting = 'all' or seems_pdf)
            order by image_id));
    end if;
end $$;

create or replace function tagrel._store_readings(image_ids bigint[], texts text[], methods text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    reworded constant bigint[] := array(
        select id from unnest(image_ids, texts) given (id, said)
        where said <> coalesce((select text from tagrel.readings where image_id = id), ''));
begin
    insert into tagrel.readings select * from unnest(image_ids, texts, methods)
    on conflict (image_id) do update set text = excluded.text, method = excluded.method
    where readings is distinct from excluded;
    if cardinality(reworded) > 0 then
        perform tagrel._index_words(reworded);
        insert into tagrel.unsurveyed_images select unnest(reworded), false;
    end if;
    if not exists (select from tagrel.jobs where kind = 'transcribe' and not urgent and lease is null) then
        perform tagrel._enqueue('survey') where cardinality(reworded) > 0 or exists (
            select from tagrel.unsurveyed_images join tagrel.readings using (image_id) where text <> '');
    end if;
end $$;

create or replace function tagrel._drop_reading() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    dropped text;
begin
    delete from tagrel.readings where image_id = new.image_id returning text into dropped;
    if dropped <> '' then
        perform tagrel._index_words(array[new.image_id]), tagrel._resurvey(array[new.image_id]);
    end if;
    return null;
end $$;

create or replace trigger drop_reading after update on tagrel.descriptions
for each row when (old.digest is distinct from new.digest) execute function tagrel._drop_reading();
