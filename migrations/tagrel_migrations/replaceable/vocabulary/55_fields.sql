-- Declaring fields and the hierarchy. The next survey works out tagrel.relations from them.

create or replace function tagrel.add_field(field text, tags text[] default null) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    own_name text := tagrel.normalize_tag(field::tagrel.tag_text);
    listed text[];
    taken record;
begin
    if own_name is null then
        raise null_value_not_allowed using message = 'add_field needs the name of a field';
    end if;
    perform tagrel._lock('tags');
    if tags is not null then
        listed := array(select distinct (tagrel._ensure_tag(tag)).name from unnest(tags) tag where tag ~ '\S');
        if cardinality(listed) = 0 then
            raise invalid_parameter_value using message = format('the list of values of %L is empty', field),
                hint = format('Leave it out to take every tag that starts with %L.', field || ':');
        end if;
        select f.spelling, member into taken from tagrel.fields f, unnest(f.members) member
        where f.name <> own_name and tagrel._name(member) in (select tagrel._name(unnest(listed)));
        if found then
            raise invalid_parameter_value using
                message = format('%L is a value of %L already, and a tag can be in one field only', taken.member,
                    taken.spelling);
        end if;
        update tagrel.tags t set requested = true where t.name in (select tagrel._name(unnest(listed)));
    end if;
    insert into tagrel.fields values (own_name, btrim(field), listed)
    on conflict (name) do update set members = excluded.members, refused = false;
    perform tagrel._enqueue('survey');
    return (select f.spelling from tagrel.fields f where f.name = own_name);
end $$;
comment on function tagrel.add_field is
    'Declares tags of which an image has one at most. With no list, they are all the tags spelled field:value.';

create or replace function tagrel.remove_field(field text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    own_name text := tagrel.normalize_tag(field);
begin
    perform tagrel._lock('tags');
    insert into tagrel.fields values (own_name, btrim(field), null, true)
    on conflict (name) do update set members = null, refused = true;
    perform tagrel._enqueue('survey');
end $$;
comment on function tagrel.remove_field is
    'Stops treating a field''s tags as alternatives, whether the field was declared or recognised. The tags stay.';

create or replace function tagrel.imply(tag text, parent text, implied boolean default true) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    child_name text := (tagrel._ensure_tag(tag)).name;
    parent_name text := (tagrel._ensure_tag(parent)).name;
begin
    if child_name is null or parent_name is null then
        raise null_value_not_allowed using message = 'imply needs a tag and its parent';
    elsif not implied then
        delete from tagrel.implications i
        where i.tag = any (tagrel._written_as(array[tagrel._name(child_name)]))
          and tagrel._name(i.parent) = tagrel._name(parent_name);
    elsif tagrel._name(parent_name) in (select tagrel._branch(array[tagrel._name(child_name)])) then
        raise invalid_parameter_value using
            message = format('%L cannot imply %L: that would make a cycle, in which it implies itself', tag, parent);
    else
        insert into tagrel.implications (tag, parent) values (child_name, parent_name) on conflict do nothing;
    end if;
    if found then
        perform tagrel._enqueue('survey');
    end if;
end $$;
comment on function tagrel.imply is 'Says that whatever shows a tag shows its parent too; false takes that back.';
