-- The results, and the one rule that they all follow: a judgment outranks the model.
--
-- Every pair of an image and a tag is either in _judged_pairs, where a person's answer stands, or in _unjudged_pairs,
-- where the model's does. Whatever shows a result joins one of the two, or asks _verdict.

-- Of several judgments of a pair, the latest counts.
create or replace view tagrel._latest_judgments as
select * from tagrel._all_judgments j
where not exists (
    select from tagrel._all_judgments later
    where later.image_key = j.image_key and later.name = j.name and later.id > j.id);

-- What people's answers say of a pair, or null. A yes also counts for the tag's ancestors, and against the other values
-- of its field. A no also counts for its descendants. Where answers disagree, the latest decides.
create or replace function tagrel._verdict(image_key text, name text) returns boolean
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (
        select j.relevant and $2 = any (j.name || judged.ancestors)
        from tagrel._latest_judgments j
        left join tagrel.relations judged on judged.name = j.name
        left join tagrel.relations asked on asked.name = $2
        where j.image_key = $1 and case
            when j.relevant then $2 = any (j.name || judged.ancestors)
                or (judged.fields && asked.fields and not judged.field_values && asked.field_values)
            else j.name = any ($2 || asked.ancestors) end
        order by j.id desc limit 1);
end $$;

-- Of the values that a yes rules out, only those that the owner wrote are listed; the rest are simply absent.
-- A tag has no row in tagrel.tags until the next survey, and is spelled as it was judged until then.
create or replace view tagrel._judged_pairs as
select pairs.*, relevant, relevant::integer::real as probability
from (
    select distinct i.id as image_id, j.image_key, touched.name, coalesce(t.spelling, j.tag) as tag, t.id as tag_id
    from tagrel._latest_judgments j
    join tagrel._images i on i.key = j.image_key
    left join tagrel.relations r on r.name = j.name
    cross join unnest(j.name || case when j.relevant then r.ancestors else r.descendants end || array(
        select u.name from tagrel._owner_tags u join tagrel.relations using (name)
        where u.image_key = j.image_key and r.fields <> '{}')) touched (name)
    left join tagrel.tags t on t.name = touched.name
    where t.blocked is not true
) pairs, tagrel._verdict(image_key, name) relevant
where relevant is not null;

-- Outer joins, which the planner leaves out when a query uses none of their columns.
create or replace view tagrel._active_models as
select e.id as entry_id, e.model_id, e.tag_id, t.name, t.spelling as tag, e.floor, e.field,
    m.visual, m.quality, m.written_odds, (
        select early.id from tagrel.entries early join tagrel.models newer on newer.id = early.model_id
        where early.tag_id = e.tag_id and early.state = 'early' and newer.state = 'chosen') as early_entry_id
from tagrel.entries e join tagrel._tags t on t.id = e.tag_id left join tagrel.models m on m.id = e.model_id
where e.state = 'active' and not t.hidden;

-- Every image with every active model, so this is only ever joined to something that picks pairs.
create or replace view tagrel._unjudged_pairs as
select i.id as image_id, i.key as image_key, m.*
from tagrel._images i cross join tagrel._active_models m
where not exists (
    select from tagrel._all_judgments j where j.image_key = i.key and (
        j.name = m.name  -- which spares most pairs the call
        or (m.name in (select name from tagrel.relations) and tagrel._verdict(j.image_key, m.name) is not null)));

-- The same rule for one pair, for a search that has looked up its tags' entries already. A pair is written when the
-- owner wrote the tag, or one that implies it.
create or replace function tagrel._pair(image_id bigint, image_key text, name text, entry_id integer)
returns table (score real, probability real, verdict boolean, written boolean) language sql stable as $$
    select s.score, s.probability,
        (select tagrel._verdict($2, $3) from tagrel.judgments j where j.image_key = $2 limit 1),
        (select true from tagrel._owner_tags u left join tagrel.relations r using (name)
         where u.image_key = $2 and $3 = any (u.name || r.ancestors) limit 1) is not null
    from (select) always left join tagrel.scores s on s.image_id = $1 and s.entry_id = $4
$$;

create or replace view tagrel._relevance as
select pairs.*,
    -- An array, because the planner would answer EXISTS by hashing every owner tag of the collection.
    pairs.name = any (array(select u.name from tagrel._owner_tags u where u.image_key = pairs.image_key)) as user_tagged
from (
    select image_id, image_key, name, tag, s.score, s.probability, null::boolean as judgment
    from tagrel.scores s join tagrel._unjudged_pairs using (image_id, entry_id)
    union all
    select j.image_id, j.image_key, j.name, j.tag, s.score, j.probability, j.relevant
    from tagrel._judged_pairs j
    left join tagrel._active_models m using (tag_id)
    left join tagrel.scores s using (image_id, entry_id)
) pairs;

-- An image may get other pixels while a training runs. What that training says of the old ones does not count.
create or replace view tagrel._held_out_scores as
select image_id, model_id, score, probability, odds, correction from tagrel.held_out_scores h
where revision is null or revision = any (array(select v.revision from tagrel.vectors v where v.image_id = h.image_id));

create or replace function tagrel._with_odds_times(probability real, factor float8) returns real
language sql immutable parallel safe
return greatest(probability * factor / (probability * factor + 1 - probability), 1e-37);

-- The pairs that their model would doubt if the owner had written them. A held-out probability is from a model that
-- never saw the image, and counts that its owner wrote the tag. Any other has its odds raised for that here.
create or replace view tagrel._doubts as
select s.image_id, s.entry_id, m.tag_id, fair.probability, h.correction, m.name, m.tag, m.field
from tagrel.scores s
join tagrel._active_models m using (entry_id)
left join tagrel._held_out_scores h using (image_id, model_id)
cross join lateral (
    select coalesce(h.probability, tagrel._with_odds_times(s.probability, written_odds))) fair (probability)
where m.visual and m.quality is not null  -- a model that leans on its name is too cautious to accuse
  and fair.probability < (select suspect_below from tagrel._settings);

-- An image that came after the training has no held-out correction. Its field's likeliest value serves, if it is sure.
--
-- Joined to _unjudged_pairs, this would have more tables than the planner reorders, and it would pair every image with
-- every model first. So it asks for the verdict itself.
create or replace view tagrel._doubted_pairs as
select doubted.image_id, i.key as image_key, doubted.tag, doubted.probability, (
        select m.tag from tagrel._active_models m
        where m.field = doubted.field and tagrel._verdict(i.key, m.name) is not false and m.tag_id = coalesce(
            doubted.correction, (
                select s.tag_id from tagrel.selections s join tagrel._active_models other using (tag_id)
                where s.image_id = doubted.image_id and other.field = doubted.field and s.probability >= 0.8))
    ) as suggestion
from tagrel._doubts doubted join tagrel._images i on i.id = doubted.image_id
where doubted.name = any (array(select u.name from tagrel._owner_tags u where u.image_key = i.key))
  and (select tagrel._verdict(i.key, doubted.name) from tagrel.judgments j where j.image_key = i.key limit 1) is null;

-- The annotations. A tag that is doubted is none, whatever a model that learned from the image makes of it.
create or replace view tagrel._chosen_pairs as
select image_id, image_key, name, tag, s.rank as place, s.probability
from tagrel.selections s join tagrel._unjudged_pairs p using (image_id, tag_id)
where case when p.name = any (array(select u.name from tagrel._owner_tags u where u.image_key = p.image_key))
    then (select true from tagrel._doubts d where d.image_id = s.image_id and d.tag_id = s.tag_id) is null
    else true end
union all
select image_id, image_key, name, tag, 0, probability from tagrel._judged_pairs where relevant;

-- Public views ---------------------------------------------------------------------------------------------------

create or replace view tagrel.relevance as
select image_id, image_key, tag, score, probability, user_tagged, judgment from tagrel._relevance;
comment on view tagrel.relevance is
    'How well each tag fits each image. An absent pair is below the floor. A judged pair has probability 1 or 0.';
comment on column tagrel.relevance.score is 'The model''s decision value; comparable within one tag.';
comment on column tagrel.relevance.probability is 'The chance that the tag is true; comparable across tags.';

create or replace view tagrel.annotations as
select image_id, image_key, tag,
    (row_number() over (partition by image_id, image_key order by place, tag))::integer as rank, probability
from tagrel._chosen_pairs;
comment on view tagrel.annotations is 'The tags that each image deserves, best first. Tags judged true lead.';

create or replace view tagrel.suspect_tags as
select image_id, image_key, tag, probability, suggestion from tagrel._doubted_pairs
union all
select image_id, image_key, tag, probability, (
    select min(meant.tag) from tagrel._judged_pairs meant join tagrel.relations r using (name)
    where meant.image_key = j.image_key and meant.relevant
      and r.field = (select field from tagrel.relations where name = j.name))
from tagrel._judged_pairs j
where not relevant and exists (select from tagrel._owner_tags u where u.image_key = j.image_key and u.name = j.name);
comment on view tagrel.suspect_tags is
    'Owner tags that the picture does not support, by a model that never saw the image, or by a judgment.';
comment on column tagrel.suspect_tags.suggestion is 'The value of the same field that was probably meant, or null.';

create or replace view tagrel.field_values as
select distinct on (image_key, r.field) image_key, r.field, tag, probability
from tagrel._chosen_pairs join tagrel.relations r using (name) where r.field is not null
order by image_key, r.field, probability desc, tag;
comment on view tagrel.field_values is 'Each image''s value of each field. An image that fits no value has no row.';

-- A photo that has no stored score for a value counts as 0. People's answers on any photo decide for the whole item.
create or replace view tagrel.item_values as
select distinct on (item, field) item, field, tag, probability
from (
    select i.item, r.field, pair.tag, coalesce(avg(pair.judgment::integer), sum(pair.probability) / (
        select count(*) from tagrel._images photo
        where photo.item = i.item and exists (select from tagrel.vectors where image_id = photo.id))
    )::real as probability
    from tagrel._images i
    cross join lateral (select * from tagrel._relevance where image_id = i.id offset 0) pair
    join tagrel.relations r using (name)
    where i.item is not null and r.field is not null group by i.item, r.field, pair.tag
) candidates
where probability >= 0.4  -- as for one image
order by item, field, probability desc, tag;
comment on view tagrel.item_values is 'Each item''s value of each field, from all of its photos.';
