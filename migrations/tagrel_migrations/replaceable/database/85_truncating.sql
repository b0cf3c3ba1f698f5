-- A writer may truncate the input tables. For the images that takes CASCADE, and PostgreSQL then asks for the same right
-- on every table that refers to them. So a writer has it on those too, and a trigger keeps it to that one use.

create or replace view tagrel._emptied_with_images as
with recursive referring (relation) as (
    select 'tagrel.images'::regclass::oid
    union
    select conrelid from pg_constraint join referring on confrelid = relation
    where connamespace = 'tagrel'::regnamespace)
select relation::regclass from referring;

create or replace function tagrel._refuse_lone_truncation() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if not has_table_privilege(tg_relid, 'delete') and exists (select from tagrel.images) then
        raise insufficient_privilege using
            message = format('permission denied: tagrel.%I is emptied only with the images', tg_table_name);
    end if;
    return null;
end $$;

do $$
declare
    emptied regclass;
begin
    for emptied in table tagrel._emptied_with_images loop
        execute format(
            'create or replace trigger only_with_images after truncate on %s '
            'for each statement execute function tagrel._refuse_lone_truncation()', emptied);
    end loop;
end $$;
