-- Which tag a written word means. This is the only file that follows aliases.
--
-- A name is a normalised spelling. An alias keeps the target that the admin gave it, so that undoing one link of a
-- chain leaves the other links as they were. Its meaning is the name at the end of the chain.

create or replace view tagrel._meanings as
select t.id as written_id, t.name as written, coalesce(a.meaning, t.name) as name
from tagrel.tags t left join tagrel.aliases a using (name);

-- The vocabulary. A tag is hidden from every result while it is blocked, or is an alias of another.
create or replace view tagrel._tags as
select t.*, a.meaning as stands_for, t.blocked or a.name is not null as hidden
from tagrel.tags t left join tagrel.aliases a using (name);

-- Owner tags and judgments, each with the name that it means. These views cannot use _meanings, because a new word has
-- no row in tagrel.tags until the next survey.
create or replace view tagrel._owner_tags as
select u.image_key, coalesce(a.meaning, u.name) as name, u.tag::text, u.position
from tagrel.user_tags u left join tagrel.aliases a using (name);

create or replace view tagrel._all_judgments as
select j.id, j.image_key, coalesce(a.meaning, j.name) as name, j.tag::text, j.relevant, j.reviewer, j.judged_at,
    case when moved.judgment_id is null then j.box else moved.box end as box,  -- in today's picture
    j.box is not null as was_drawn
from tagrel.judgments j left join tagrel.aliases a using (name)
left join tagrel.moved_boxes moved on moved.judgment_id = j.id;

-- Of several judgments of a pair, the latest counts.
create or replace view tagrel._latest_judgments as
select * from tagrel._all_judgments j
where not exists (
    select from tagrel.judgments later
    where later.image_key = j.image_key and later.id > j.id
      and later.name = any (j.name || array(select name from tagrel.aliases where meaning = j.name)));

-- The name that any spelling or alias means. This and the next two are PL/pgSQL, which keeps its plans.
create or replace function tagrel._name(tag text) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    written constant text := tagrel.normalize_tag(tag);
begin
    return coalesce((select meaning from tagrel.aliases where name = written), written);
end $$;

-- These names together with all their aliases. It lets a query find written rows through the index on their name.
create or replace function tagrel._written_as(names text[]) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return names || array(select name from tagrel.aliases where meaning = any (names));
end $$;

create or replace function tagrel.spelling(tag text) returns text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    meant constant text := tagrel._name(tag);
begin
    return coalesce((select t.spelling from tagrel.tags t where t.name = meant), tag);
end $$;
comment on function tagrel.spelling is 'A tag as the views spell it, from any spelling or alias of it.';

-- Makes one name an alias of another, or with a null target a tag of its own. Returns the names whose meaning changed.
create or replace function tagrel._point_alias(alias text, new_target text) returns text[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    old_meaning text := tagrel._name(alias);
    new_meaning text := coalesce(tagrel._name(new_target), alias);
    followers text[] := array(
        with recursive chain (name) as (
            select alias union select a.name from tagrel.aliases a join chain on a.target = chain.name)
        table chain);
begin
    if new_target is not null and new_meaning = alias then
        raise invalid_parameter_value using message = format('%L and %L are one tag already', alias, new_target);
    elsif new_target = any (followers) then
        return '{}';  -- both mean a third tag already, and this link would close a circle
    end if;
    delete from tagrel.aliases where name = alias;
    insert into tagrel.aliases select alias, new_target, new_meaning where new_target is not null;
    update tagrel.aliases set meaning = new_meaning where name = any (followers);
    return case when new_meaning = old_meaning then '{}' else followers end;
end $$;
