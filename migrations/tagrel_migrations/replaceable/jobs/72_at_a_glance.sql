-- What the status and the front page read. Each of these views takes longer to plan than to read, and a function keeps
-- its plan for as long as the connection lasts.

create or replace function tagrel._tags_by_state() returns table (state text, tags bigint)
language plpgsql stable set search_path = pg_catalog, pg_temp set jit = off as $$
begin
    return query select s.state, count(*) from tagrel.tag_status s group by 1;
end $$;

create or replace function tagrel._blockers() returns table (reason text, cause text)
language plpgsql stable set search_path = pg_catalog, pg_temp set jit = off as $$
begin
    return query select b.reason, b.cause from tagrel.blockers b;
end $$;

create or replace function tagrel._annotated_images(image_ids bigint[]) returns table (
    id bigint, image text, owner text, item text, state text, learned boolean, error text, annotations json
) language plpgsql stable set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
begin
    return query
        select i.id, i.key, i.owner, i.item,
            (select state from tagrel.image_status where image_id = i.id),
            (select learned from tagrel.image_status limit 1),
            (select min(error) from tagrel.failures where image_key = i.key),
            (select coalesce(json_agg(a order by rank), '[]')
             from (select tag, rank, probability from tagrel.annotations where image_id = i.id) a)
        from tagrel.images i where i.id = any (image_ids);
end $$;

-- The certified pairs are counted only up to `most_counted`, since each takes a look at its image.
create or replace function tagrel._audit_outcomes(most_counted integer) returns table (
    audit_id integer, state text, min_precision real, tag text, field text, above_threshold integer, pairs bigint,
    is_asking boolean
) language plpgsql stable set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
begin
    return query
        select audit_id, state, min_precision, tag, field, above_threshold,
            case when state in ('certified', 'drifted') and above_threshold <= most_counted then (
                select count(*) from tagrel.certified c where c.audit_id = a.audit_id) end,
            audit_id in (select audit_id from tagrel.audit_queue)
        from tagrel.audits a;
end $$;
