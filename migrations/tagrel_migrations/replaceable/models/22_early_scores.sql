-- Showing what a judgment taught, before the release of the new model has scored a large collection.
--
-- The `prescore` job gives the new model an early entry, which belongs to no release. It scores only the images that a
-- reviewer will see next: those that the active entry ranks best, and some from each tenth of its probability. So its
-- cost does not grow with the collection. The tag's Missing and Uncertain queues, and the first pages of a search for
-- that tag alone, read the early entry. Everything else reads the active one. The early entry ends when its model
-- enters service, or is no longer the chosen one.

-- A release scores a smaller collection about as soon as any shortcut would.
create or replace function tagrel._is_large() returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce(sum(change), 0) > 8 * tagrel._range_width() from tagrel.tallies where feature_set_id is null
$$;

-- How many of a tag's best images are scored early. A search trusts half as many, since the new model reorders them.
create or replace function tagrel._early_head() returns integer language sql immutable return 500;

-- The models that learned from new judgments and are not in service yet, with the others of their families.
create or replace view tagrel._early_entries_due as
with due as (
    select * from tagrel._entries_due
    where feature_set_id = (select id from tagrel.feature_sets where state = 'active')),
taught as (
    select d.model_id, d.family from due d
    join tagrel.models m on m.id = d.model_id
    join tagrel.entries active on active.tag_id = d.tag_id and active.state = 'active'
    where m.reviewed and active.model_id <> d.model_id)
select due.*, model_id in (select model_id from taught) as is_taught from due
where (model_id in (select model_id from taught) or family in (select family from taught where family <> ''))
  -- More than this many come from an import, which nobody is watching and whose release would only be delayed.
  and (select count(*) from taught) <= 100;

create or replace function tagrel._queue_early_scores() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue('prescore') where tagrel._is_large() and exists (select from tagrel._early_entries_due);
$$;

-- The caller holds the `tags` lock. A row that an application has locked is left to its deletion of the image.
create or replace function tagrel._end_early_entries() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    ended integer[] := array(
        select id from tagrel.entries
        where state = 'early' and (model_id, family) not in (select model_id, family from tagrel._early_entries_due));
begin
    if cardinality(ended) > 0 then
        perform tagrel._lock('switch');
        delete from tagrel.scores where ctid = any (array(
            select ctid from tagrel.scores where entry_id = any (ended) for update skip locked));
        delete from tagrel.entries where id = any (ended);
    end if;
end $$;

-- Adds the early entries that are missing, and returns each with the images that it is to score.
create or replace function tagrel._begin_early_entries() returns table (entry_id integer, image_ids bigint[])
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    return query
    with missing as materialized (
        select due.*, active.id as active_id, active.floor, active.suspect_below
        from tagrel._early_entries_due due
        join tagrel.entries active on active.tag_id = due.tag_id and active.state = 'active'
        where not exists (select from tagrel.entries e where e.tag_id = due.tag_id and e.state = 'early')),
    begun as (
        insert into tagrel.entries (tag_id, model_id, state, floor, suspect_below, field, ancestors, family)
        select tag_id, model_id, 'early', floor, suspect_below, field, ancestors, family from missing order by model_id
        returning id, tag_id)
    select begun.id, array(
        select image_id from tagrel._heads(active_id, 0, false, tagrel._early_head()) where is_taught
        union
        select image_id from generate_series(0, 9) tenth, lateral (
            (select s.image_id from tagrel.scores s
             where s.entry_id = active_id and is_taught and s.vouched and s.probability >= (tenth / 10.0)::real
             order by s.probability limit tagrel._early_head() / 20)
            union all
            (select s.image_id from tagrel.scores s
             where s.entry_id = active_id and is_taught and not s.vouched and s.probability >= (tenth / 10.0)::real
             order by s.probability limit tagrel._early_head() / 10)) lowest)
    from begun join missing using (tag_id);
end $$;
