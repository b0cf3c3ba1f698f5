-- The results, and the one rule that they all follow: a judgment outranks the model.
--
-- Every pair of an image and a tag is either in _judged_pairs, where a person's answer stands, or in _unjudged_pairs,
-- where the model's does. Whatever shows a result joins one of the two.

-- Of several judgments of a pair, the latest counts.
create or replace view tagrel._judgments as
select *, relevant::integer::real as probability from tagrel._all_judgments j
where not exists (
    select from tagrel._all_judgments later
    where later.image_key = j.image_key and later.name = j.name and later.id > j.id);

-- A tag has no row in tagrel.tags until the next survey, and is spelled as it was judged until then.
create or replace view tagrel._judged_pairs as
select i.id as image_id, j.image_key, j.name, coalesce(t.spelling, j.tag) as tag, t.id as tag_id, j.relevant,
    j.probability
from tagrel._judgments j
join tagrel.images i on i.key = j.image_key
left join tagrel.tags t using (name)
where t.blocked is not true;

-- Outer joins, which the planner leaves out when a query uses none of their columns.
create or replace view tagrel._active_models as
select e.id as entry_id, e.model_id, e.tag_id, t.name, t.spelling as tag, e.floor, m.visual, m.quality
from tagrel.entries e join tagrel._tags t on t.id = e.tag_id left join tagrel.models m on m.id = e.model_id
where e.state = 'active' and not t.hidden;

-- Every image with every active model, so this is only ever joined to something that picks pairs.
create or replace view tagrel._unjudged_pairs as
select i.id as image_id, i.key as image_key, m.*
from tagrel.images i cross join tagrel._active_models m
where not exists (select from tagrel._all_judgments j where j.image_key = i.key and j.name = m.name);

-- The same rule for one pair, for a search that has looked up its tags' entries already.
create or replace function tagrel._pair(image_id bigint, image_key text, name text, entry_id integer)
returns table (score real, probability real) language sql stable as $$
    select s.score, coalesce(
        (select j.probability from tagrel._judgments j where j.image_key = $2 and j.name = $3), s.probability, 0)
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

-- The owner tags that their model doubts. A held-out score, where there is one, is from a model that never saw the image.
create or replace view tagrel._doubted_pairs as
select distinct image_id, image_key, p.tag, coalesce(h.probability, s.probability) as probability
from tagrel._owner_tags u
join tagrel._unjudged_pairs p using (image_key, name)
join tagrel.scores s using (image_id, entry_id)
left join tagrel.held_out_scores h using (image_id, model_id)
where p.visual and p.quality is not null  -- a model that leans on its name is too cautious to accuse
  and coalesce(h.probability, s.probability) < (select suspect_below from tagrel._settings);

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
from (
    select image_id, image_key, tag, s.rank as place, s.probability
    from tagrel.selections s join tagrel._unjudged_pairs using (image_id, tag_id)
    union all
    select image_id, image_key, tag, 0, probability from tagrel._judged_pairs where relevant
) chosen;
comment on view tagrel.annotations is 'The tags that each image deserves, best first. Tags judged true lead.';

create or replace view tagrel.suspect_tags as
select image_id, image_key, tag, probability from tagrel._doubted_pairs
union all
select image_id, image_key, tag, probability from tagrel._judged_pairs j
where not relevant and exists (select from tagrel._owner_tags u where u.image_key = j.image_key and u.name = j.name);
comment on view tagrel.suspect_tags is
    'Owner tags that the picture does not support, by a model that never saw the image, or by a judgment.';
