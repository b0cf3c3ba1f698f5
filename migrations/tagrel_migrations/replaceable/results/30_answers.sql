-- The one place that says whether an image shows a tag. Every view, search, count, export and page reads this answer.
--
--   1. A reviewer's word comes first. A yes also counts for the tag's ancestors, and against the other values of its
--      field. A no also counts for its descendants. A judgment that a later one contradicts lapses wholly.
--   2. The owner's word comes next, for the tag and its ancestors, unless the tag's model doubts it.
--   3. Otherwise the model decides. It gives no value to a field in which the owner's stands.
--
-- A field that tagrel only recognised is a guess. There a yes rules out what rests on a model, and nothing that rests
-- on another person.
--
-- People's part is worked out here whenever it is read, so it shows at once. The models' part is stored by workers, in
-- tagrel.scores; tagrel_index/annotation/owners_word.py says how it counts what the owner wrote.

-- Outer joins, which the planner leaves out when a query uses none of their columns.
create or replace view tagrel._active_models as
select e.id as entry_id, e.model_id, e.tag_id, t.name, t.spelling as tag, e.floor, e.field, m.visual, (
        select early.id from tagrel.entries early join tagrel.models newer on newer.id = early.model_id
        where early.tag_id = e.tag_id and early.state = 'early' and newer.state = 'chosen') as early_entry_id
from tagrel.entries e join tagrel._tags t on t.id = e.tag_id left join tagrel.models m on m.id = e.model_id
where e.state = 'active' and not t.hidden;

-- A model says that an image shows a tag from this probability on. It is LIKELY in annotation/selection.py.
create or replace function tagrel._likely() returns real language sql immutable parallel safe return 0.4;

-- An image's judgments that are the latest of their pairs, and that no later one contradicts.
create or replace function tagrel._standing_judgments(image_key text)
returns table (id bigint, name text, relevant boolean, reviewer text) language sql stable as $$
    select id, name, relevant, reviewer from (
        select j.*,
            j.id < coalesce(max(j.id) filter (where j.relevant) over of_tag, 0) and not j.relevant
            or j.id < coalesce(max(j.id) filter (where not j.relevant) over of_tag, 0) and j.relevant
            or exclusive.field is not null and j.relevant
                and max(j.id) filter (where j.relevant) over of_tag < max(j.id) filter (where j.relevant) over of_field
            as is_contradicted
        from (
            select distinct on (name) id, name, relevant, reviewer from tagrel._all_judgments where image_key = $1
            order by name, id desc) j
        cross join unnest(
            j.name || (select ancestors from tagrel.relations r where r.name = j.name and j.relevant)) claimed (name)
        left join lateral (
            select field from tagrel.relations r where r.name = claimed.name and r.declared limit 1) exclusive on true
        window of_tag as (partition by claimed.name), of_field as (partition by exclusive.field)) claims
    group by id, name, relevant, reviewer having not bool_or(is_contradicted)
$$;

-- Whether a tag is, or implies, a value of one of the `taken` fields other than those that are `given`.
create or replace function tagrel._is_rival(fields text[], field_values text[], taken text[], given text[])
returns boolean language plpgsql immutable strict parallel safe as $$
begin
    for place in 1 .. cardinality(fields) loop
        if fields[place] = any (taken) and field_values[place] <> all (given) then
            return true;
        end if;
    end loop;
    return false;
end $$;

-- What people say of one image, gathered once for all of its pairs.
create or replace function tagrel._said_of(
    image_id bigint, image_key text,
    out verdicts jsonb,         -- for each name that a judgment speaks of: {"relevant": ..., "id": ...}
    out accepted text[],        -- the field values among them that have a yes
    out judged_fields text[],   -- and their fields
    out written text[],         -- the names that the owner wrote
    out doubted text[],         -- those of them that their models doubt
    out replaced text[],        -- those of these for which a model has another value
    out upheld text[],          -- the written names that are neither doubted nor rejected, with their ancestors
    out owners_fields text[],   -- and their fields
    out chosen text[]           -- the tags that the selector chose, best first
) language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp
-- Every statement here is a look-up, whatever the tables held when it was planned.
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    is_judged boolean;
    has_doubts boolean;
    has_relations boolean;
    declared_fields text[] := '{}';
begin
    select array(select distinct name from tagrel._owner_tags u where u.image_key = $2),
        array(
            select (select name from tagrel.tags where id = s.tag_id) from tagrel.selections s where s.image_id = $1
            order by s.rank),
        exists (select from tagrel.judgments j where j.image_key = $2),
        exists (select from tagrel.scores s where s.image_id = $1 and s.doubted),
        exists (select from tagrel.relations),
        '{}', '{}', '{}', '{}', '{}', '{}'
    into written, chosen, is_judged, has_doubts, has_relations,
        verdicts, accepted, judged_fields, doubted, replaced, owners_fields;
    upheld := written;

    if is_judged then
        select coalesce(jsonb_object_agg(
                touched.name, jsonb_build_object('relevant', j.relevant, 'id', j.id) order by j.id), '{}'),
            coalesce(array_agg(touched.name) filter (where r.field is not null), '{}'),
            coalesce(array_agg(distinct r.field) filter (where r.field is not null), '{}'),
            coalesce(array_agg(distinct r.field) filter (where r.declared), '{}')
        into verdicts, accepted, judged_fields, declared_fields
        from tagrel._standing_judgments($2) j
        cross join unnest(j.name || (
            select case when j.relevant then ancestors else descendants end from tagrel.relations where name = j.name
        )) touched (name)
        left join lateral (select * from tagrel.relations where name = touched.name and j.relevant limit 1) r on true;
    end if;

    -- A field's model supposes that the image has one value, and that it can tell which. So its doubt does not count
    -- if the owner wrote two, or if a reviewer has rejected the value that it prefers.
    if has_doubts then
        select coalesce(array_agg(m.name), '{}'), coalesce(array_agg(m.name) filter (where rival.likely), '{}')
        into doubted, replaced
        from tagrel.scores s join tagrel._active_models m using (entry_id)
        left join lateral (
            select other.name, o.likely from tagrel.scores o join tagrel._active_models other using (entry_id)
            where o.image_id = $1 and other.field = m.field and o.entry_id <> s.entry_id
            order by o.probability desc, other.name limit 1) rival on true
        where s.image_id = $1 and s.doubted and m.name = any (written)
          and (verdicts -> rival.name -> 'relevant')::boolean is not false
          and not exists (
              select from tagrel.relations r where r.name = any (written) and r.field = m.field and r.name <> m.name);
    end if;

    if written <> '{}' and (is_judged or has_doubts or has_relations) then
        select coalesce(array_agg(implied), '{}'), coalesce(array_agg(field) filter (where field is not null), '{}')
        into upheld, owners_fields
        from unnest(written) own (name)
        left join lateral (select fields, field_values, ancestors from tagrel.relations where name = own.name limit 1) r
            on true
        cross join lateral (select unnest(own.name || r.ancestors), unnest(r.fields)) listed (implied, field)
        where own.name <> all (doubted) and coalesce(
            (verdicts -> own.name -> 'relevant')::boolean,
            (r.fields && declared_fields and tagrel._is_rival(r.fields, r.field_values, declared_fields, accepted))
                is not true);
    end if;
end $$;

create or replace view tagrel._people as
select i.id as image_id, i.key as image_key, i.owner, said.* from tagrel._images i, tagrel._said_of(i.id, i.key) said;

-- The rule for one pair. The last three arguments are from its stored score, and are null if it has none.
-- A keyword that is only doubted can still be found, unless another value has taken its place.
create or replace function tagrel._answer(
    p tagrel._people, name text, fields text[], field_values text[], stored real, likely boolean, was_doubted boolean
) returns table (
    shown boolean, probability real, source text, verdict boolean, user_tagged boolean, doubted boolean,
    findable boolean
) language sql stable as $$
    select is_shown,
        -- A doubt that does not count leaves an even chance.
        coalesce(verdict::integer::real, case when is_upheld and was_doubted then 0.5 else stored end),
        case when verdict is not null then 'reviewer' when is_upheld then 'owner' else 'model' end,
        verdict, name = any (p.written), is_doubted, is_shown or (is_doubted and name <> all (p.replaced))
    from (select name = any (p.upheld)) owners (is_upheld),
    lateral (
        select coalesce((p.verdicts -> name -> 'relevant')::boolean, case
            when fields && p.judged_fields and not is_upheld
                and tagrel._is_rival(fields, field_values, p.judged_fields, p.accepted) then false end)
    ) reviewers (verdict),
    lateral (
        select name = any (p.doubted) and not is_upheld and verdict is null,
            coalesce(verdict, is_upheld or (
                stored is not null and (likely or name = any (p.chosen)) and name <> all (p.doubted)
                and (fields && p.owners_fields and tagrel._is_rival(fields, field_values, p.owners_fields, p.upheld))
                    is not true))
    ) models (is_doubted, is_shown)
$$;

-- The answer for a pair that is known already, with the scores of one entry of its tag.
create or replace function tagrel._pair(p tagrel._people, name text, entry_id integer) returns table (
    shown boolean, probability real, source text, verdict boolean, user_tagged boolean, doubted boolean,
    findable boolean, score real, stored real, vouched boolean
) language sql stable as $$
    select a.*, s.score, s.probability, s.vouched
    from (select) always
    left join tagrel.scores s on s.image_id = p.image_id and s.entry_id = $3
    left join tagrel.relations r on r.name = $2
    cross join tagrel._answer(p, $2, r.fields, r.field_values, s.probability, s.likely, s.doubted) a
$$;

-- Every pair that is stored, or that a person spoke of. It goes image by image, so a join to it is a look-up.
-- `may_show` lets a query that wants only what is shown pass over an image's many unlikely pairs.
create or replace view tagrel._answers as
select p.image_id, p.image_key, pair.name, pair.tag, r.field, pair.score, a.probability, a.source, a.verdict,
    may_show and a.shown as shown, may_show and a.findable as findable,
    may_show and a.user_tagged as user_tagged, may_show and a.doubted as doubted,
    (p.verdicts -> pair.name -> 'id')::bigint as judgment_id, array_position(p.chosen, pair.name) as place, pair.visual
from tagrel._people p
cross join lateral (
    select m.name, m.tag, m.visual, s.score, s.probability, s.likely, s.doubted, s.likely as may_show
    from tagrel.scores s join tagrel._active_models m using (entry_id)
    where s.image_id = p.image_id
      and not p.verdicts ? m.name and m.name <> all (p.written) and m.name <> all (p.upheld) and m.name <> all (p.chosen)
    union all
    -- A tag has no row in tagrel.tags until the next survey, and is spelled as it was written until then.
    select named.name, coalesce(t.spelling, (
            select min(tag) from tagrel.user_tags u where u.image_key = p.image_key and u.name = named.name), (
            select min(tag) from tagrel.judgments j where j.image_key = p.image_key and j.name = named.name)),
        m.visual, s.score, s.probability, s.likely, s.doubted, true
    from (select unnest(p.written || p.upheld || p.chosen) union select jsonb_object_keys(p.verdicts)) named (name)
    left join lateral (select id, spelling, hidden from tagrel._tags where name = named.name limit 1) t on true
    left join lateral (
        select e.id, visual from tagrel.entries e join tagrel.models on models.id = model_id
        where e.tag_id = t.id and e.state = 'active' limit 1) m on true
    left join lateral (select * from tagrel.scores where image_id = p.image_id and entry_id = m.id limit 1) s on true
    where t.hidden is not true and named.name is not null
      and (s.score is not null or named.name = any (p.written || p.upheld) or p.verdicts ? named.name)
) pair
left join tagrel.relations r on r.name = pair.name
cross join tagrel._answer(p, pair.name, r.fields, r.field_values, pair.probability, pair.likely, pair.doubted) a;

create or replace view tagrel.image_tags as
select image_id, image_key, tag, shown, probability, source, field, user_tagged, doubted from tagrel._answers;
comment on view tagrel.image_tags is
    'The one answer for each pair: whether the image shows the tag, with what probability, and on whose word.';
comment on column tagrel.image_tags.source is 'reviewer, owner or model.';
comment on column tagrel.image_tags.probability is 'It counts the owner''s word. Null for a tag that has no model.';
