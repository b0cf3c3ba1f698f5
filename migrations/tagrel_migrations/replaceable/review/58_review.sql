-- Several people's judgments: where they differ, and taking one person's back.

create or replace view tagrel.disagreements as
with disputed as (
    select image_key, name, max(id) as last_id from tagrel._all_judgments
    group by image_key, name having bool_or(relevant) and not bool_and(relevant))
select image_key, tagrel.spelling(name) as tag, said.yes, said.no, said.verdict,
    -- Settled means that someone answered again when the two sides were there to see.
    (select bool_or(relevant) and not bool_and(relevant) and count(distinct reviewer) > 1 from tagrel._all_judgments j
     where (j.image_key, j.name) = (d.image_key, d.name) and j.id < d.last_id) as settled
from disputed d, lateral (
    select array_agg(reviewer order by id) filter (where relevant) as yes,
        array_agg(reviewer order by id) filter (where not relevant) as no,
        bool_or(relevant and id = d.last_id) as verdict
    from (
        select distinct on (reviewer) * from tagrel._all_judgments j
        where (j.image_key, j.name) = (d.image_key, d.name) order by reviewer, id desc) each_ones_last) said
where said.yes is not null and said.no is not null;
comment on view tagrel.disagreements is
    'Pairs on which reviewers'' latest answers differ. The verdict is the latest of all.';

create or replace function tagrel.take_back(
    reviewer text, since timestamptz default '-infinity', until timestamptz default 'infinity'
) returns integer language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    taken bigint[] := array(
        select id from tagrel.judgments j where j.reviewer = take_back.reviewer
        and j.judged_at between coalesce(since, '-infinity') and coalesce(until, 'infinity'));
    taught record;
begin
    perform tagrel._lock('tags');
    -- A judgment teaches its own tag, and the tags that a field or the hierarchy connects to it.
    for taught in
        select t.id as tag_id, min(j.judged_at) as since
        from tagrel._all_judgments j
        left join tagrel.relations own using (name) left join tagrel.relations related using (family)
        join tagrel.tags t on t.name = coalesce(related.name, j.name)
        where j.id = any (taken) and not tagrel._answers_audit(j.image_key, j.name) group by t.id
    loop
        perform tagrel._disown_models(taught.tag_id, taught.since);
    end loop;
    delete from tagrel.judgments where id = any (taken);
    return cardinality(taken);
end $$;
comment on function tagrel.take_back is
    'Deletes one reviewer''s judgments of a span of time, and replaces the models that learned from them.';
