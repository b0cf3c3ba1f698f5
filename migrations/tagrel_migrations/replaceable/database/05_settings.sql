-- The collection's settings that SQL reads, as one row. It is a view so that the public views can use it for any role.

create or replace view tagrel._settings as
select
    (select value::real from tagrel.settings where name = 'floor') as floor,
    (select value::real from tagrel.settings where name = 'suspect_below') as suspect_below,
    (select value::integer from tagrel.settings where name = 'min_examples') as min_examples,
    (select value = '"evidence"' from tagrel.settings where name = 'vocabulary') as learns_from_evidence,
    (select value::integer from tagrel.settings where name = 'keep_versions') as keep_versions,
    (select jsonb_object_agg(name, value) from tagrel.settings
     where name in ('selector', 'top_k', 'min_probability', 'max_tags', 'floor')) as selection;
