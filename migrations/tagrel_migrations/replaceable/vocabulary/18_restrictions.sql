-- Tags that are not proposed. An admin restricts a tag, and usually its whole branch, to one of two uses:
--   search_only  Its model serves searches, and puts it in no annotation, queue of missing tags or audit.
--   off          It has no model, so tagrel never says that an image shows it. What people wrote is still found.
-- A branch's restriction also holds for the tags that are put below it later. Where two meet, the stricter holds.

-- These names and all that are below them. Unlike tagrel.relations, it does not wait for the survey.
create or replace function tagrel._branch(names text[]) returns setof text
language sql stable set search_path = pg_catalog, pg_temp as $$
    with recursive below (name) as (
        select unnest(names)
        union
        select coalesce(a.meaning, i.tag) from below
        join tagrel.implications i on i.parent = any (below.name || array(
            select name from tagrel.aliases where meaning = below.name))
        left join tagrel.aliases a on a.name = i.tag)
    table below
$$;

-- Brings tags.restricted_to up to date. The survey calls it too, since the hierarchy may have changed.
create or replace function tagrel._spread_restrictions() returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    names text[];
begin
    with due as (
        select below.name, case when bool_or(restriction = 'off') then 'off' else 'search_only' end as restriction
        from tagrel.tags t, lateral (
            select tagrel._name(t.name) union select tagrel._branch(array[tagrel._name(t.name)]) where restricts_branch
        ) below (name)
        where restriction is not null group by below.name
    ), changed as (
        update tagrel.tags t set restricted_to = due.restriction
        from (select name from tagrel.tags where restricted_to is not null union select name from due) concerned
        left join due using (name)
        where t.name = concerned.name and t.restricted_to is distinct from due.restriction returning t.name)
    select array(table changed) into names;
    if names <> '{}' then
        perform tagrel._note_tags(names), tagrel._enqueue('survey'), tagrel._follow_models();
        -- Other tags may gain or lose a place among these images' annotations.
        perform tagrel._enqueue('score', array(
            select distinct s.image_id from tagrel.tags t
            join tagrel.entries e on e.tag_id = t.id join tagrel.scores s on s.entry_id = e.id
            where t.name = any (names) order by 1));
    end if;
end $$;

create or replace function tagrel.restrict_tag(tag text, restriction text, branch boolean default true) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    own constant tagrel.tags := tagrel._known_tag(tag);  -- which takes the lock on tags
    above text;
begin
    if restriction not in ('search_only', 'off') then
        raise invalid_parameter_value using message = format('%L is not search_only, off or null', restriction);
    elsif restriction = 'off' and branch is not true then
        raise invalid_parameter_value using
            message = 'a tag is switched off with its whole branch, since the tags below it imply it';
    end if;
    select t.spelling into above from tagrel.tags t
    where t.restriction is not null and restricts_branch and tagrel._name(t.name) <> own.name
      and (restriction is null or restriction = 'search_only' and t.restriction = 'off')
      and own.name in (select tagrel._branch(array[tagrel._name(t.name)]));
    if found and own.restriction is null then
        raise object_not_in_prerequisite_state using
            message = format('%L is restricted with the whole branch of %L', own.spelling, above),
            hint = 'Lift the restriction there.';
    end if;
    update tagrel.tags t set restriction = null, restricts_branch = false
    where t.name = any (tagrel._written_as(array[own.name])) and t.restriction is not null;
    update tagrel.tags set restriction = restriction, restricts_branch = branch is true
    where id = own.id and restriction is not null;
    perform tagrel._spread_restrictions();
    return case when branch then (select count(*) from tagrel._branch(array[own.name])) else 1 end;
end $$;
comment on function tagrel.restrict_tag is
    'Makes a tag and its branch search_only (never proposed) or off (no model); null undoes that. Returns how many.';

-- Whether a pair that is shown is no annotation and no suggestion all the same: its tag is restricted, or is a term of
-- the thesaurus and the image shows a narrower one. A reviewer's yes to that very tag is never held back.
-- It need only be called for a term or a restricted tag. annotation/narrowest.py leaves room for what it lets through.
create or replace function tagrel._is_held_back(image_id bigint, tag_id integer) returns boolean
language plpgsql stable strict parallel safe security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    own record;
begin
    select t.name, t.restricted_to is not null as is_restricted,
        case when t.term_id is not null then r.descendants end as narrower
    into own from tagrel.tags t left join tagrel.relations r using (name) where t.id = $2;
    if not own.is_restricted then
        if coalesce(own.narrower, '{}') = '{}' then
            return false;
        elsif not exists (
            select from tagrel._answers a
            where a.image_id = $1 and a.shown and a.name = any (own.narrower)
              and (a.source <> 'model' or (select restricted_to is null from tagrel.tags where id = a.tag_id))
        ) then
            return false;
        end if;
    end if;
    return not exists (
        select from tagrel._standing_judgments((select key from tagrel.images where id = $1)) j
        where j.name = own.name and j.relevant);
end $$;
