-- Scores count the owner's word. 30_answers.sql says how they become answers. ----------------------------------------

alter table tagrel.scores
    add likely boolean not null default false,   -- the model says that the image shows the tag
    add vouched boolean not null default false,  -- the owner wrote it, or a tag that implies it, and it is not doubted
    add doubted boolean not null default false;  -- the owner wrote it, and the model doubts it
-- It is null in the entries that were scored without the owner's word, so the next release scores them again.
alter table tagrel.entries add suspect_below real;
insert into tagrel.jobs (kind) select 'survey' where exists (table tagrel.entries);

-- Until then the doubts stay as they were, and so does the choice among a field's values.
drop index tagrel.scores_best_first, tagrel.held_out_scores_lowest_first;
with written as (
    select distinct i.id as image_id, e.id as entry_id, m.id as model_id, m.written_odds,
        m.visual and m.quality is not null as may_doubt
    from tagrel.user_tags u
    join tagrel.images i on i.key = u.image_key
    left join tagrel.aliases a on a.name = u.name
    join tagrel.tags t on t.name = coalesce(a.meaning, u.name)
    join tagrel.entries e on e.tag_id = t.id
    join tagrel.models m on m.id = e.model_id
), fair as (
    select image_id, entry_id, may_doubt, coalesce(
        h.probability, greatest(s.probability * written_odds::float8
            / (s.probability * written_odds::float8 + 1 - s.probability), 1e-37)::real) as probability
    from written join tagrel.scores s using (image_id, entry_id)
    left join tagrel.held_out_scores h using (image_id, model_id)
), checked as (
    select *,
        may_doubt and probability < (select value::real from tagrel.settings where name = 'suspect_below') as doubted
    from fair)
update tagrel.scores s set probability = c.probability, doubted = c.doubted, vouched = not c.doubted
from checked c where (c.image_id, c.entry_id) = (s.image_id, s.entry_id);

update tagrel.scores s set likely = true
from tagrel.entries e join tagrel.models m on m.id = e.model_id
where e.id = s.entry_id and not s.doubted and ((m.visual and e.field is null and s.probability >= 0.4)
    or exists (select from tagrel.selections c where (c.image_id, c.tag_id) = (s.image_id, e.tag_id)));

create index scores_vouched on tagrel.scores (entry_id, probability desc, score desc) include (image_id) where vouched;
create index scores_doubted on tagrel.scores (entry_id, probability desc) include (image_id) where doubted;
create index scores_doubted_by_image on tagrel.scores (image_id) where doubted;

alter table tagrel.selections drop probability;
alter table tagrel.held_out_scores drop correction;

-- The worker that writes an image's results now notes it for the change feed itself.
drop trigger if exists report_insert on tagrel.selections;
drop trigger if exists report_update on tagrel.selections;
drop trigger if exists report_delete on tagrel.selections;
drop trigger if exists report_truncate on tagrel.selections;
drop trigger if exists report on tagrel.settings;

-- Fields ----------------------------------------------------------------------------------------------------------------

alter table tagrel.relations add declared boolean not null default false;  -- an admin, not tagrel, made its field
-- `fields` now names the field of each of `field_values`, in the same order.
update tagrel.relations r set
    declared = exists (select from tagrel.fields f where f.spelling = r.field and not f.refused),
    fields = array(
        select own.field from unnest(r.field_values) with ordinality v (name, place)
        join tagrel.relations own using (name) order by place);

-- What a model learned from ---------------------------------------------------------------------------------------

-- An earlier release could not tell a time that no clock gives from a real one, and then stopped learning.
alter table tagrel.judgments disable trigger user;
update tagrel.judgments set judged_at = null where judged_at not between '1800-01-01Z' and '9000-01-01Z';
alter table tagrel.judgments enable trigger user;
alter table tagrel.judgments
    add constraint judged_at_is_between_the_years_1800_and_9000 check (judged_at between '1800-01-01Z' and '9000-01-01Z');

-- A training's digest of its tag's relatives now covers the aliases too. That alone is no reason to train again.
update tagrel.trainings last set relations = md5(concat(r.field, r.ancestors, r.descendants, aliases))
from tagrel.tags t left join tagrel.relations r using (name), lateral (
    select array_agg(name order by name) as aliases from tagrel.aliases where meaning = any (t.name || r.descendants)) a
where t.id = last.tag_id and aliases is not null
  and last.relations = case when r.name is null then '' else md5(concat(r.field, r.ancestors, r.descendants)) end;

-- The highest id of a judgment when it was trained. It is 0 for an imported model, which saw none of them.
alter table tagrel.models add last_judgment bigint not null default 0;
update tagrel.models m set last_judgment = (
    select coalesce(max(id), 0) from tagrel.judgments where judged_at is null or judged_at <= m.trained_at)
where m.positives <> '{}' or m.hard_negatives <> '{}' or m.reviewed;

-- search has one more argument. An application's views of its earlier forms are moved over to it. ---------------------

do $$
declare
    earlier constant regprocedure[] := array(
        select oid from pg_proc where pronamespace = 'tagrel'::regnamespace and proname in ('search', 'first_search'));
    function_ regprocedure;
    statement text;
begin
    foreach function_ in array earlier loop
        execute format('alter function %s rename to replaced_search', function_);
    end loop;
    create function tagrel.search(
        all_of text[] default null, none_of text[] default null, min_probability float8 default null,
        owner text default null, key_prefix text default null, max_rows integer default 100,
        skip_rows integer default 0, among text[] default null, except_keys text[] default null,
        phrase text default null, like_image text default null, phrase_vector real[] default null,
        like_vector real[] default null, owners_only boolean default false, words text default null,
        matching text[] default null, like_box real[] default null, window_weights real[] default null
    ) returns table (
        image_id bigint, image_key text, score real, probability real, user_tagged boolean, doubted boolean, line text,
        box real[])
    language plpgsql as 'begin end';
    for statement in
        select distinct format('create or replace view %s %s as %s', c.oid::regclass,
            'with (' || array_to_string(c.reloptions, ', ') || ')',
            replace(pg_get_viewdef(c.oid), 'replaced_search', 'search'))
        from pg_depend d join pg_rewrite r on r.oid = d.objid join pg_class c on c.oid = r.ev_class
        where d.refobjid = any (earlier::oid[]) and c.relkind = 'v'
    loop
        execute statement;
    end loop;
    foreach function_ in array earlier loop
        execute format('drop function %s', function_);
    end loop;
end $$;
