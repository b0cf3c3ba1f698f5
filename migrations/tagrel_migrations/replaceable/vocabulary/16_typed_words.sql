-- Which tag a person means by a word that they typed, when no tag is spelled just so.

-- The one tag that differs from the word only in accents, underscores or dashes. It is null if there are several.
create or replace function tagrel._nearly_spelled(word text) returns text language plpgsql stable as $$
begin
    return (
        select min(coalesce(stands_for, name)) from tagrel._tags where loose = tagrel.loose_spelling(word)
        having count(distinct coalesce(stands_for, name)) = 1);
end $$;

-- Tags to offer in place of a word, best first: those nearly spelled like it, the terms that have it as a label, those
-- that qualify it, as `dog - non-specific` and `boat, sailing` do, and then any that hold it as a word.
create or replace function tagrel._tags_like(word text, most integer) returns text[]
language sql stable set search_path = pg_catalog, pg_temp as $$
    with typed (words) as materialized (select tagrel.loose_spelling(word)),
    candidates as (
        select name, case
            when loose = words then 1
            when starts_with(name, tagrel.normalize_tag(word) || ' - ') then 2
            when starts_with(loose, words || ' (') then 3
            when starts_with(loose, words || ',') then 4
            else 5 end as distance
        from tagrel.tags, typed where strpos(' ' || translate(loose, ',():/', '     ') || ' ', ' ' || words || ' ') > 0
            or loose = words
        union all
        select t.name, 1 from tagrel.term_labels l join tagrel.tags t on t.id = l.tag_id
        where l.name = tagrel.normalize_tag(word))
    select array(
        select t.spelling from candidates c
        join tagrel.tags t on t.name = tagrel._name(c.name) left join tagrel.tag_surveys s on s.tag_id = t.id
        where not t.blocked and t.name <> tagrel._name(word)
        group by t.spelling order by min(distance), max(s.examples) desc nulls last, t.spelling limit most)
$$;
