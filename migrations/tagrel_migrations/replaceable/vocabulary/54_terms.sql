-- The thesaurus, as people read it. A plain tag is a term that has only a name.

create or replace view tagrel.terms as
select t.term_id, t.spelling as tag, coalesce(t.label::text, t.spelling) as label,
    coalesce(above.tags, '{}') as broader, coalesce(above.ids, '{}') as broader_ids,
    array(
        select distinct on (name) label from (
            select name, label::text, 1 from tagrel.term_labels where tag_id = t.id
            union all
            select name, spelling, 2 from tagrel.aliases join tagrel.tags using (name) where meaning = t.name
        ) others (name, label, precedence)
        where name not in (t.name, tagrel.normalize_tag(coalesce(t.label, t.spelling)))
        order by name, precedence, label) as variants,
    t.restricted_to as restriction
from tagrel._tags t, lateral (
    select array_agg(spelling order by spelling) as tags, array_agg(term_id order by spelling) as ids
    from tagrel.tags where name <> t.name and name = any (array(
        select coalesce(a.meaning, i.parent) from tagrel.implications i left join tagrel.aliases a on a.name = i.parent
        where i.tag = any (t.name || array(select name from tagrel.aliases where meaning = t.name))))) above
-- Words that tagrel took up by itself, from logs, captions and the starter vocabulary, are nobody's terms.
where t.stands_for is null and (t.term_id is not null or not t.blocked and (
    t.requested
    or (select owner_tags + judgments > 0 from tagrel.tag_surveys where tag_id = t.id)
    or exists (
        select from tagrel.implications i, unnest(t.name || array(select name from tagrel.aliases where meaning = t.name)) own
        where i.tag = own or i.parent = own)));
comment on view tagrel.terms is 'The thesaurus: a row for each term, and for each plain tag that people gave.';
comment on column tagrel.terms.term_id is 'The id that the thesaurus gives it. Null for a plain tag.';
comment on column tagrel.terms.tag is 'Its label, followed by a broader term in brackets if other terms have that label.';
comment on column tagrel.terms.broader is 'The tags just above it. broader_ids has their ids, in the same order.';
comment on column tagrel.terms.restriction is 'search_only or off, whether it was set for this term or for its branch.';
