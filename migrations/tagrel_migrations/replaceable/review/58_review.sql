-- Several people's judgments: where they differ, and taking one person's back.

create or replace view tagrel.disagreements as
with disputed as (
    select image_key, name, max(id) as last_id from tagrel._all_judgments
    group by image_key, name having bool_or(relevant) and not bool_and(relevant))
select image_key, tagrel.spelling(name) as tag, said.yes, said.no, last.relevant as verdict,
    -- Settled means that the last answer was given when both sides stood. Repeating an answer at once is no new one.
    (select bool_or(relevant) and not bool_and(relevant) from (
        select distinct on (reviewer) relevant from tagrel._all_judgments j
        where (j.image_key, j.name) = (d.image_key, d.name) and j.id <= (
            select max(id) from tagrel._all_judgments other
            where (other.image_key, other.name) = (d.image_key, d.name)
              and (other.reviewer, other.relevant) is distinct from (last.reviewer, last.relevant))
        order by reviewer, id desc) before_it) as settled
from disputed d, lateral (select reviewer, relevant from tagrel.judgments where id = d.last_id) last, lateral (
    select array_agg(reviewer order by id) filter (where relevant) as yes,
        array_agg(reviewer order by id) filter (where not relevant) as no
    from (
        select distinct on (reviewer) * from tagrel._all_judgments j
        where (j.image_key, j.name) = (d.image_key, d.name) order by reviewer, id desc) each_ones_last) said
where said.yes is not null and said.no is not null;
comment on view tagrel.disagreements is
    'Pairs on which reviewers'' latest answers differ. The verdict is the latest of all.';
comment on column tagrel.disagreements.yes is 'The names of those who said yes. no has the others.';

create or replace function tagrel.take_back(
    reviewer text, since timestamptz default '-infinity', until timestamptz default 'infinity'
) returns integer language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    taken bigint[] := array(
        select id from tagrel.judgments j where j.reviewer = take_back.reviewer
        and j.judged_at between coalesce(since, '-infinity') and coalesce(until, 'infinity'));
begin
    perform tagrel._lock('tags');
    -- A judgment teaches its own tag, and the tags that a field or the hierarchy connects to it.
    perform tagrel._disown_models(array(
        select m.id from tagrel.models m join (
            select t.id as tag_id, min(j.id) as first_taken
            from tagrel._all_judgments j
            left join tagrel.relations own using (name) left join tagrel.relations related using (family)
            join tagrel.tags t on t.name = coalesce(related.name, j.name)
            where j.id = any (taken) and not tagrel._answers_audit(j.image_key, j.name) group by t.id
        ) taught using (tag_id) where m.last_judgment >= first_taken));
    delete from tagrel.judgments where id = any (taken);
    return cardinality(taken);
end $$;
comment on function tagrel.take_back is
    'Deletes one reviewer''s judgments of a span of time, and replaces the models that learned from them.';
