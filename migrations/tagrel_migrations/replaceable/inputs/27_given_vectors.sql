-- A vector that the user gave is stored once, in tagrel.user_vectors. Its row in tagrel.vectors holds no numbers.
--
-- The user may change or delete that vector at any moment, and the new one may be unusable. The results must go on
-- resting on the vector that a worker accepted. So a trigger appends the old vector to tagrel.replaced_vectors, which
-- takes no lock in the user's transaction. The job that the change queued then moves it into the row in tagrel.vectors,
-- where it stays if the new vector is refused, or is meant for another feature set.

create or replace view tagrel._given_vectors as
select v.image_id, v.feature_set_id, coalesce(
    v.former,
    (select r.vector from tagrel.replaced_vectors r where r.image_id = v.image_id order by r.id limit 1),
    (select u.vector from tagrel.user_vectors u
     where u.image_key = (select key from tagrel.images where id = v.image_id))) as numbers
from tagrel.vectors v where v.vector is null;

-- Nothing is kept of an image that is being deleted, or whose key is being changed: no image has the old key then.
create or replace function tagrel._keep_replaced_vector() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if tg_op = 'TRUNCATE' then
        insert into tagrel.replaced_vectors (image_id, vector)
        select i.id, u.vector from tagrel.user_vectors u join tagrel.images i on i.key = u.image_key
        where not exists (select from tagrel.jobs where subject = i.id and kind = 'forget');
    else
        insert into tagrel.replaced_vectors (image_id, vector)
        select id, old.vector from tagrel.images where key = old.image_key;
    end if;
    return null;
end $$;

create or replace trigger keep_replaced after update or delete on tagrel.user_vectors
for each row execute function tagrel._keep_replaced_vector();
create or replace trigger keep_truncated before truncate on tagrel.user_vectors
for each statement execute function tagrel._keep_replaced_vector();

-- Moves the replaced vectors of some images into their rows, and returns a digest of each one's present vector. It is
-- one statement, so a change is either in the digest or still in tagrel.replaced_vectors afterwards.
create or replace function tagrel._settle_replaced_vectors(image_ids bigint[])
returns table (image_id bigint, digest bigint) language sql set search_path = pg_catalog, pg_temp as $$
    with taken as (delete from tagrel.replaced_vectors where image_id = any (image_ids) returning *),
    moved as (
        update tagrel.vectors v set former = oldest.vector
        from (select distinct on (image_id) * from taken order by image_id, id) oldest
        where v.image_id = oldest.image_id and v.vector is null and v.former is null)
    select i.id, hash_array_extended(u.vector, 0)
    from tagrel.images i, lateral (select vector from tagrel.user_vectors where image_key = i.key offset 0) u
    where i.id = any (image_ids);
$$;
