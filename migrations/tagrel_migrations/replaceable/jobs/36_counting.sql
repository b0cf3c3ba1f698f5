-- Counting the images in each state, at a cost that follows the backlog and not the collection.
--
-- Every statement that adds or removes images or vectors appends the difference to tagrel.tallies, so no writer waits for
-- another. The release job folds those rows together.

create or replace function tagrel._tally() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    execute format(
        'insert into tagrel.tallies (feature_set_id, change) select %s, $1 * count(*) from %s group by 1',
        case tg_table_name when 'images' then 'null::integer' else 'feature_set_id' end,
        case tg_op when 'TRUNCATE' then tg_relid::regclass::text else 'changed_rows' end)
    using case tg_op when 'INSERT' then 1 else -1 end;
    return null;
end $$;

do $$
declare
    tallied record;
begin
    for tallied in
        select * from unnest('{images,vectors}'::text[]) name, (values
            ('insert', 'after', 'referencing new table as changed_rows'),
            ('delete', 'after', 'referencing old table as changed_rows'),
            ('truncate', 'before', '')
        ) events (event, moment, transition)
    loop
        execute format(
            'create or replace trigger tally_%1$s %2$s %1$s on tagrel.%3$I %4$s '
            'for each statement execute function tagrel._tally()',
            tallied.event, tallied.moment, tallied.name, tallied.transition);
    end loop;
end $$;

create or replace function tagrel._fold_tallies() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with folded as (delete from tagrel.tallies returning *)
    insert into tagrel.tallies (feature_set_id, change)
    select feature_set_id, sum(change) from folded group by 1 having sum(change) <> 0;
$$;

-- What counting tagrel.image_status by state gives. Only an image that has a job, a failure or parts is looked at.
-- Any other is done if it has a vector, and waiting if not.
create or replace function tagrel._images_by_state() returns table (state text, images bigint)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    most_looked_at constant integer := 20000;  -- with more, one pass over the collection is about as quick
    sets constant integer[] := array(select id from tagrel.feature_sets f where f.state <> 'retired');
    busy constant bigint[] := array(
        select subject from tagrel.jobs where kind in ('describe', 'redescribe', 'score')
        union all
        select f.subject from tagrel.failed_jobs f join tagrel.job_kinds k using (kind) where k.subject = 'image'
        union all
        select distinct file_id from tagrel.images where file_id is not null
        limit most_looked_at + 1);
begin
    -- The tallies do not say which images have a vector in both of two sets, nor which have left an attached table.
    if cardinality(busy) > most_looked_at or cardinality(sets) > 1
        or exists (select from tagrel.noted_rows where event in ('left', 'renamed'))
    then
        return query select s.state, count(*) from tagrel.image_status s group by 1;
        return;
    end if;
    return query
        with looked_at as materialized (
            select (select s.state from tagrel.image_status s where s.image_id = id) as state,
                (select true from tagrel.vectors where image_id = id and feature_set_id = sets[1]) as has_vector
            from (select distinct unnest(busy)) ids (id)),
        others as (
            select coalesce(sum(change) filter (where feature_set_id is null), 0)
                    - (select count(l.state) from looked_at l) as total,
                coalesce(sum(change) filter (where feature_set_id = sets[1]), 0)
                    - (select count(has_vector) from looked_at) as done
            from tagrel.tallies)
        select counted.state, sum(counted.images)::bigint from (
            select l.state, count(*) from looked_at l where l.state is not null group by 1
            union all select 'done', done from others where done > 0
            union all select 'waiting', total - done from others where total > done) counted (state, images)
        group by 1;
end $$;
