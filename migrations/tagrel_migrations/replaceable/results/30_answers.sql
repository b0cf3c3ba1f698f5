-- The one place that says whether an image shows a tag. Every view, search, count, export and page reads this answer.
--
--   1. A reviewer's word comes first. A yes also counts for the tag's ancestors, and against the other values of its
--      field. A no also counts for its descendants. A judgment that a later one contradicts lapses wholly.
--   2. The owner's word comes next, for the tag and its ancestors, unless the tag's model doubts it.
--   3. Otherwise the model decides. It gives no value to a field in which the owner's stands.
--
-- A yes to a page or a scene counts for its file, and a no to a file for all of them. See 14_parts.sql.
--
-- A field that tagrel only recognised is a guess. There a yes rules out what rests on a model, and nothing that rests
-- on another person.
--
-- People's part is worked out here whenever it is read, so it shows at once. The models' part is stored by workers, in
-- tagrel.scores; tagrel_index/annotation/owners_word.py says how it counts what the owner wrote.

-- Outer joins, which the planner leaves out when a query uses none of their columns.
create or replace view tagrel._active_models as
select e.id as entry_id, e.model_id, e.tag_id, t.name, t.spelling as tag, e.floor, e.field, m.visual,
    t.restricted_to is null as is_proposed, t.term_id is not null as is_term
from tagrel.entries e join tagrel._tags t on t.id = e.tag_id left join tagrel.models m on m.id = e.model_id
where e.state = 'active' and not t.hidden and t.restricted_to is distinct from 'off';

-- A model says that an image shows a tag from this probability on. It is LIKELY in annotation/selection.py.
create or replace function tagrel._likely() returns real language sql immutable parallel safe return 0.4;

-- Of an image's judgments and some others, those that are the latest of their tags, and that no later one contradicts.
create or replace function tagrel._standing_among(image_key text, other_ids bigint[])
returns table (id bigint, name text, relevant boolean, reviewer text) language sql stable as $$
    select id, name, relevant, reviewer from (
        select j.*, j.id < case
            when not j.relevant then max(j.id) filter (where j.relevant) over same_tag
            else greatest(
                max(j.id) filter (where not j.relevant) over same_tag,
                max(j.id) filter (where j.relevant and field is not null) over values_before,
                max(j.id) filter (where j.relevant and field is not null) over values_after)
            end as is_contradicted
        from (
            select distinct on (name) id, name, relevant, reviewer from (
                select * from tagrel._all_judgments where image_key = $1
                union all select * from tagrel._all_judgments where id = any ($2) and $2 <> '{}') given
            order by name, id desc) j
        cross join unnest(
            j.name || (select ancestors from tagrel.relations r where r.name = j.name and j.relevant)) claimed (name)
        left join lateral (
            select field from tagrel.relations r where r.name = claimed.name and r.declared limit 1) exclusive on true
        -- The other values of a field are taken in two halves, since a frame with a hole would cost the square.
        window same_tag as (partition by claimed.name),
            values_before as (partition by field order by claimed.name
                groups between unbounded preceding and 1 preceding),
            values_after as (partition by field order by claimed.name desc
                groups between unbounded preceding and 1 preceding)
    ) claims
    group by id, name, relevant, reviewer having bool_or(is_contradicted) is not true
$$;

-- The judgments that count for an image: its own, and for a part or a file those that it takes from the other.
create or replace function tagrel._standing_judgments(image_key text)
returns table (id bigint, name text, relevant boolean, reviewer text) language sql stable as $$
    select standing.* from (
        select array(
            select j.id from tagrel._relatives r, tagrel._standing_among(r.relative_key, '{}') j
            where r.key = $1 and j.relevant = r.is_part
              and (select true from tagrel.judgments own where own.image_key = r.relative_key limit 1))
        offset 0) taken (ids), tagrel._standing_among($1, taken.ids) standing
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

-- What reviewers say of one image. Like the next function it is strict, and is passed null for an image that it has
-- nothing to say of, which spares most images the call. Both are planned once, as look-ups.
create or replace function tagrel._verdicts_on(
    image_key text,
    out verdicts jsonb,         -- for each name that a judgment speaks of: {"relevant": ..., "id": ...}
    out judged text[],          -- those names
    out accepted text[],        -- the field values among them that have a yes
    out judged_fields text[],   -- their fields
    out declared_fields text[]  -- and those of these that an admin declared
) language plpgsql stable strict parallel safe security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    if not exists (select from tagrel._judged_images j where j.image_key = $1) then
        return;
    end if;
    select jsonb_object_agg(touched.name, jsonb_build_object('relevant', j.relevant, 'id', j.id) order by j.id),
        array_agg(touched.name), array_agg(touched.name) filter (where r.field is not null),
        array_agg(distinct r.field) filter (where r.field is not null),
        array_agg(distinct r.field) filter (where r.declared)
    into verdicts, judged, accepted, judged_fields, declared_fields
    from tagrel._standing_judgments($1) j
    cross join unnest(j.name || (
        select case when j.relevant then ancestors else descendants end from tagrel.relations where name = j.name
    )) touched (name)
    left join lateral (select * from tagrel.relations where name = touched.name and j.relevant limit 1) r on true;
end $$;

-- The tags that their models doubt, and those of them for which a model has another value. A field's model
-- supposes that the image has one value, and that it can tell which. So its doubt does not count if the owner wrote
-- two, or if a reviewer has rejected the value that it prefers.
create or replace function tagrel._doubts_on(
    image_id bigint, image_key text, verdicts jsonb, out doubted text[], out replaced text[]
) language plpgsql stable strict parallel safe security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    written text[];
    has_field boolean;
begin
    select array_agg(m.name), bool_or(m.field is not null) into doubted, has_field
    from tagrel.scores s join tagrel._active_models m using (entry_id) where s.image_id = $1 and s.doubted;
    if has_field is not true then
        return;
    end if;
    written := array(select name from tagrel._owner_tags u where u.image_key = $2);
    select array_agg(m.name), array_agg(m.name) filter (
        -- `subject` is wholly a guess unless an admin declared it, so it takes the place of no keyword.
        where rival.likely and (m.field <> 'subject' or exists (select from tagrel.fields where name = 'subject')))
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
end $$;

-- What people say of each image, gathered once for all of its pairs. An array that would be empty is null.
-- `upheld` holds the written names that are neither doubted nor rejected, with their ancestors.
create or replace view tagrel._people as
select i.id as image_id, i.key as image_key, i.owner, i.file_id, reviewers.*, doubts.*, owners.*
from tagrel._images i,
    tagrel._verdicts_on(case when i.file_id is not null
        or (select true from tagrel.judgments j where j.image_key = i.key limit 1)
        or (select true from tagrel.images part where part.file_id = i.id limit 1) then i.key end) reviewers,
    tagrel._doubts_on(
        (select image_id from tagrel.scores where image_id = i.id and doubted limit 1), i.key, coalesce(verdicts, '{}')
    ) doubts,
    lateral (
        select array_agg(name) as written, array_agg(implied) filter (where stands and implied is not null) as upheld,
            array_agg(field) filter (where stands and field is not null) as owners_fields
        from (
            select u.name, unnest(u.name || r.ancestors) as implied, unnest(r.fields) as field,
                (u.name = any (doubted)) is not true and coalesce(
                    (verdicts -> u.name -> 'relevant')::boolean,
                    not tagrel._is_rival(r.fields, r.field_values, declared_fields, accepted), true) as stands
            from tagrel._owner_tags u
            left join lateral (select * from tagrel.relations where name = u.name limit 1) r on true
            where u.image_key = i.key) own
    ) owners;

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
        verdict, is_written, is_doubted, is_shown or (is_doubted and (name = any (p.replaced)) is not true)
    from (select (name = any (p.written)) is true, (name = any (p.upheld)) is true) owners (is_written, is_upheld),
    lateral (
        select coalesce((p.verdicts -> name -> 'relevant')::boolean, case
            when tagrel._is_rival(fields, field_values, p.judged_fields, p.accepted) and not is_upheld then false end)
        offset 0  -- or the planner would copy this expression to each of the dozen places that use it
    ) reviewers (verdict),
    lateral (
        select is_written and (name = any (p.doubted)) is true and not is_upheld and verdict is null,
            coalesce(verdict, is_upheld or (
                likely is true and tagrel._is_rival(fields, field_values, p.owners_fields, p.upheld) is not true))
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

-- A tag has no row in tagrel.tags until the next survey, and is spelled as it was written until then. The judgment
-- may be one of the image's file or part.
create or replace function tagrel._as_written(image_key text, name text, judgment_id bigint) returns text
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(
        (select min(tag) from tagrel.user_tags u where u.image_key = $1 and u.name = $2),
        (select min(tag) from tagrel.judgments j where j.image_key = $1 and j.name = $2),
        (select tag from tagrel.judgments j where j.id = $3 and j.name = $2));
end $$;

-- Every pair that is stored, or that a person spoke of. It goes image by image, so a join to it is a look-up.
-- `may_show` and `is_named` change no answer. They let a filter pass over an image's many unlikely pairs.
--
-- What is known of a tag is the same for every image. The planner remembers a look-up (Memoize) only if it expects the
-- key to repeat, which it does of a key from a subquery of one row. That is what `repeated` is for. `people` keeps what
-- differs between images out of the look-up, which would otherwise be forgotten for each.
create or replace view tagrel._answers as
select p.image_id, p.image_key, pair.name, pair.tag, pair.field, pair.score, a.probability, a.source, a.verdict,
    may_show and a.shown as shown, may_show and a.findable as findable,
    is_named and a.user_tagged as user_tagged, is_named and a.doubted as doubted,
    (p.verdicts -> pair.name -> 'id')::bigint as judgment_id, pair.tag_id, pair.visual, pair.is_proposed,
    pair.is_term, pair.ancestors
from tagrel._people p
cross join lateral (
    select t.*, s.score, s.probability, s.likely, s.doubted, s.likely as may_show, false as is_named
    from (select p.written || p.upheld || p.judged offset 0) people (named), tagrel.scores s,
        lateral (select s.entry_id offset 0) repeated,
        lateral (
            select name, tag, tag_id, visual, is_proposed, is_term, r.field, ancestors, fields, field_values
            from tagrel._active_models left join tagrel.relations r using (name)
            where entry_id = repeated.entry_id limit 1) t
    where s.image_id = p.image_id and (t.name = any (people.named)) is not true
    union all
    select named.name, spelled.tag, t.id, visual, restricted_to is null, term_id is not null, field, ancestors, fields,
        field_values, s.score, s.probability, s.likely, s.doubted, true, true
    from (select distinct unnest(p.written || p.upheld || p.judged)) named (name)
    cross join lateral (select named.name offset 0) repeated
    left join lateral (
        select t.id, spelling, hidden, restricted_to, term_id, e.id as entry_id, visual, r.field, r.ancestors, fields,
            field_values
        from tagrel._tags t left join tagrel.relations r using (name)
        left join tagrel.entries e on e.tag_id = t.id and e.state = 'active'
        left join tagrel.models m on m.id = e.model_id
        where name = repeated.name limit 1) t on true
    left join tagrel.scores s on s.image_id = p.image_id and s.entry_id = t.entry_id
    cross join lateral (
        select coalesce(spelling, tagrel._as_written(p.image_key, named.name, (p.verdicts -> named.name -> 'id')::bigint))
    ) spelled (tag)
    -- A forgotten tag stays among its children's ancestors until the next survey, and has no spelling.
    where hidden is not true and spelled.tag is not null
) pair
cross join tagrel._answer(p, pair.name, pair.fields, pair.field_values, pair.probability, pair.likely, pair.doubted) a;

create or replace view tagrel.image_tags as
select image_id, image_key, tag, shown, probability, source, field, user_tagged, doubted from tagrel._answers;
comment on view tagrel.image_tags is
    'The one answer for each pair: whether the image shows the tag, with what probability, and on whose word.';
comment on column tagrel.image_tags.source is 'reviewer, owner or model.';
comment on column tagrel.image_tags.probability is 'It counts the owner''s word. Null for a tag that has no model.';
