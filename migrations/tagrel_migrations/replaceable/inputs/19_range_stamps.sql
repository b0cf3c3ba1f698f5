-- Workers keep the vectors of ranges of images in files. This says whether such a file is current, and who keeps it.
--
-- A range's stamp is the exclusive or of its vectors' digests. It follows from the vectors alone, so it holds across a
-- rollback, a restore and a copy of the database. A statement that adds or removes vectors appends what it changes, so
-- no writer waits for another. Workers fold those rows together.

create or replace function tagrel._range_of(image_id bigint) returns bigint language sql immutable return image_id / 1024;

create or replace function tagrel._ids_in_range(range bigint) returns setof bigint language sql immutable as $$
    select generate_series(range * 1024, range * 1024 + 1023)
$$;

create or replace function tagrel._vector_digest(image_id bigint, revision bigint) returns bigint
language sql immutable return hashint8extended(image_id, revision);

-- The ranges that have vectors.
create or replace view tagrel._range_stamps as
select feature_set_id, range, bit_xor(change) as stamp from tagrel.stamp_changes group by 1, 2 having bit_xor(change) <> 0;

create or replace function tagrel._stamp() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    execute format($sql$
        insert into tagrel.stamp_changes (feature_set_id, range, change)
        select feature_set_id, tagrel._range_of(image_id), bit_xor(tagrel._vector_digest(image_id, revision))
        from %s group by 1, 2
        $sql$, case tg_op when 'TRUNCATE' then 'tagrel.vectors' else 'changed_rows' end);
    return null;
end $$;

create or replace trigger stamp_insert after insert on tagrel.vectors referencing new table as changed_rows
for each statement execute function tagrel._stamp();
create or replace trigger stamp_delete after delete on tagrel.vectors referencing old table as changed_rows
for each statement execute function tagrel._stamp();
create or replace trigger stamp_truncate before truncate on tagrel.vectors
for each statement execute function tagrel._stamp();

-- Folds the changes in the ranges of some images. Those that another worker is folding are left for the next time.
create or replace function tagrel._fold_stamps(image_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with folded as (
        delete from tagrel.stamp_changes where id = any (array(
            select id from tagrel.stamp_changes
            where feature_set_id = any (array(select id from tagrel.feature_sets))
              and range = any (array(select distinct tagrel._range_of(unnest(image_ids))))
            for update skip locked))
        returning *)
    insert into tagrel.stamp_changes (feature_set_id, range, change)
    select feature_set_id, range, bit_xor(change) from folded group by 1, 2 having bit_xor(change) <> 0;
$$;

create or replace function tagrel._drop_stamps() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    delete from tagrel.stamp_changes where feature_set_id = old.id;
    return null;
end $$;

create or replace trigger drop_stamps after delete on tagrel.feature_sets
for each row execute function tagrel._drop_stamps();

-- The homes that have a live search worker, or else any worker. A command that runs for a while takes no range from those.
create or replace function tagrel._homes() returns text[] language sql stable as $$
    select coalesce(array_agg(distinct home) filter (where lane = 'search'), array_agg(distinct home))
    from tagrel.workers where home is not null and expires_at > now()
$$;

-- Each home draws a lot for each range, and the highest holds it. So a home that comes or goes moves only its own share.
-- Sixteen ranges in a row share a lot, because one job of a short release reads them all.
create or replace function tagrel._holder(range bigint, homes text[] default tagrel._homes()) returns text
language sql immutable as $$
    select home from unnest(homes) home order by hashtextextended(home, range / 16) desc limit 1
$$;
