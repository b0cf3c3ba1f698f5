-- The views of the results. Each picks from the answers of 30_answers.sql, and decides nothing itself.

-- Every pair of a judged image that may have a probability, and some more. It can be read by tag, so that a query for one
-- tag asks for the answers of few of the judged images.
create or replace view tagrel._pairs_of_judged as
select i.key as image_key, t.spelling as tag
from tagrel.scores s join tagrel.images i on i.id = s.image_id
join tagrel.entries e on e.id = s.entry_id join tagrel.tags t on t.id = e.tag_id
where i.key in (table tagrel._judged_images)
union
select j.image_key, coalesce(t.spelling, tagrel._as_written(j.image_key, touched.name, j.id))
from (
    select image_key, id, name, relevant from tagrel._all_judgments
    union all
    select r.key, j.id, name, relevant
    from tagrel._relatives r join tagrel._all_judgments j on j.image_key = r.relative_key and j.relevant = r.is_part) j
left join tagrel.relations r using (name)
-- A yes may also rule out a value that the owner wrote.
cross join unnest(j.name || case when not j.relevant then r.descendants when r.name is not null
    then r.ancestors || array(select name from tagrel._owner_tags where image_key = j.image_key) end) touched (name)
left join tagrel.tags t on t.name = touched.name;

-- It is a function, or the planner would charge its look-ups to every row that might call for it.
create or replace function tagrel._probability_of(image_id bigint, name text, entry_id integer) returns real
language plpgsql stable strict parallel safe security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    return (select a.probability from tagrel._people p, tagrel._pair(p, $2, $3) a where p.image_id = $1);
end $$;

-- The first half reads by tag, which the answers cannot. With no judgment the stored probability stands, unless it is a
-- doubt that does not count. That takes another value of the tag's field, or a tag that implies it.
create or replace view tagrel.relevance as
select image_id, image_key, tag, score, probability,
    -- An array, because the planner would answer EXISTS by hashing every owner tag of the collection.
    name = any (array(select u.name from tagrel._owner_tags u where u.image_key = pairs.image_key)) as user_tagged,
    judgment
from (
    select i.id as image_id, i.key as image_key, m.name, m.tag, s.score, case
        when s.doubted and (m.field is not null or (select true from tagrel.relations where name = m.name))
        then tagrel._probability_of(i.id, m.name, s.entry_id)
        else s.probability end as probability, null::boolean as judgment
    from tagrel.scores s join tagrel._active_models m using (entry_id) join tagrel._images i on i.id = s.image_id
    where not exists (select from tagrel._judged_images j where j.image_key = i.key)
    union all
    select i.id, i.key, name, possible.tag, score, probability, verdict
    from tagrel.images i cross join lateral (
        select name, tag, score, probability, verdict from tagrel._answers
        where image_id = i.id and probability is not null
        offset 0) a  -- planned apart, which takes less time
    join tagrel._pairs_of_judged possible on possible.image_key = i.key and possible.tag = a.tag
    where exists (select from tagrel._judged_images j where j.image_key = i.key)
) pairs;
comment on view tagrel.relevance is
    'How well each tag fits each image, for the pairs that reach the floor or are owner tags, judged or annotations.';
comment on column tagrel.relevance.score is 'The model''s decision value; comparable within one tag.';
comment on column tagrel.relevance.probability is 'The chance that the tag is true; comparable across tags.';
comment on column tagrel.relevance.judgment is 'A person''s answer, or null. The probability is then 1 or 0.';

create or replace view tagrel._restricted as select id from tagrel.tags where restricted_to is not null;

-- What an image shows, with its rank if it is an annotation, and whether it is the image's value of a field.
-- Where a reviewer has given a field a value, only reviewers' values are the field's.
--
-- The planner takes each look-up for a read from the disk, and so would spend seconds compiling (JIT) what takes less
-- to read. The empty branch and the limit change no row, but it counts a tenth of what lies between them.
create or replace view tagrel._shown as
select i.id as image_id, i.key as image_key, own.* from tagrel.images i, lateral (
    select null as tag, null as field, null as probability, null as rank, null as is_value where i.id is null
    union all (
    with given as materialized (
        select name, tag, tag_id, field, probability, verdict, ancestors, is_proposed, is_term,
            field is not null and source = 'owner' and visual and score is not null as is_owners_value
        from tagrel._answers a where a.image_id = i.id and shown and (is_proposed or source <> 'model'))
    select tag, field, probability,
        case when is_annotation then row_number() over (
            partition by is_annotation order by case when verdict then 0 else place end, probability desc, tag
        )::integer end as rank,
        field is not null and (verdict is true or bool_or(verdict) over (partition by field) is null) as is_value
    from (
        select tag, field, probability, verdict, place, case
            when coalesce(verdict, place is not null or is_owners_value) is not true then false
            when is_proposed and not is_term then true
            when verdict then not tagrel._is_held_back(i.id, a.tag_id)
            -- It is what that function would say, from the answers that are at hand.
            else is_proposed and name not in (select unnest(ancestors) from given) end as is_annotation
        from given a, lateral (
            select array_position((select tag_ids from tagrel.selections where image_id = i.id), a.tag_id)) chosen (place)
        offset 0  -- or is_annotation would be worked out for each of its uses
    ) pairs)
    limit (select null::bigint)) own;

create or replace view tagrel.annotations as
select image_id, image_key, tag, rank, probability from tagrel._shown where rank is not null;
comment on view tagrel.annotations is 'The tags that each image deserves, best first. Tags judged true lead.';

create or replace view tagrel.field_values as
select image_key, field, tag, probability from tagrel._shown where is_value;
comment on view tagrel.field_values is
    'Each image''s value of each field. An image that fits no value has no row, and one that people gave two has two.';

-- The latest judgment on any photo decides for the item. Then comes the value that owners gave most of its photos, and
-- then the one with the highest mean probability. A photo that has no stored score for a value counts as 0.
-- What people said of a file counts for the item of its pages.
create or replace view tagrel.item_values as
select i.item, best.* from tagrel._images i, lateral (
    select distinct on (field) field, tag, coalesce(verdict::integer, mean)::real as probability
    from (
        select field, tag, max(judgment_id) as judgment_id, count(*) filter (where source = 'owner') as owners,
            (array_agg(verdict order by judgment_id desc) filter (where judgment_id is not null))[1] as verdict,
            sum(probability::float8) filter (where is_picture) / (
                select greatest(count(*), 1) from tagrel._images photo
                where photo.item = i.item and exists (select from tagrel.vectors where image_id = photo.id)) as mean,
            bool_or(shown) as is_shown
        from (
            select field, tag, judgment_id, source, verdict, probability,
                shown and is_proposed as shown,
                exists (select from tagrel.vectors v where v.image_id = a.image_id) as is_picture
            from tagrel._answers a
            where field is not null and image_id = any (array(
                select unnest(array[id, file_id]) from tagrel.images photo where photo.item = i.item))
            offset 0) pairs
        group by field, tag) candidates
    where coalesce(verdict, owners > 0 or (is_shown and mean >= tagrel._likely()))
    order by field, judgment_id desc nulls last, owners desc, mean desc nulls last, tag) best
where i.item is not null and not exists (select from tagrel._images earlier where item = i.item and id < i.id);
comment on view tagrel.item_values is 'Each item''s value of each field, from all of its photos.';

-- Another value is offered as the correction when it is as sure as the usual doubt: 3 to 1.
create or replace view tagrel._suspects as
select a.*, (
    select meant.tag from tagrel._answers meant
    where a.field is not null and meant.image_id = a.image_id and meant.field = a.field and meant.shown
      and meant.probability >= 0.75 and meant.is_proposed
    order by meant.probability desc, meant.tag limit 1) as suggestion
from tagrel._answers a where user_tagged and not shown;

create or replace view tagrel.suspect_tags as
select a.image_id, a.image_key, tag, probability, suggestion from tagrel._suspects a
where (select true from tagrel.scores s where s.image_id = a.image_id and s.doubted limit 1)
   or (select true from tagrel._judged_images j where j.image_key = a.image_key limit 1);
comment on view tagrel.suspect_tags is
    'Owner tags that the picture does not support, by a model that never saw the image, or by a judgment.';
comment on column tagrel.suspect_tags.suggestion is 'The value of the same field that was probably meant, or null.';

-- One image's annotations, owner tags and judgments, and the tags in `also`. It is a function because planning these
-- views takes ten times as long as reading them.
create or replace function tagrel._tags_of_image(sought text, also text[]) returns table (
    tag text, rank integer, probability real, score real, user_tagged boolean, judgment boolean, suspect boolean,
    suggestion text, shown boolean
) language plpgsql stable set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
begin
    return query
        select tag, a.rank, r.probability, r.score, coalesce(r.user_tagged, asked.owned, false), r.verdict,
            d.tag is not null, d.suggestion, r.shown is true
        from (select * from tagrel._answers where image_key = sought) r
        full join (
            select tagrel.spelling(word) as tag, bool_or(owned) as owned from (
                select unnest(also), false
                union all select tag, true from tagrel.user_tags where image_key = sought  -- a blocked one has no answer
            ) words (word, owned) group by 1) asked using (tag)
        left join (select tag, rank from tagrel.annotations where image_key = sought) a using (tag)
        left join (select tag, suggestion from tagrel.suspect_tags where image_key = sought) d using (tag)
        where asked.tag is not null or a.rank is not null or r.judgment_id is not null
        order by a.rank nulls last, r.probability desc nulls last, 1;
end $$;
