-- Renaming tags, as an updated thesaurus does. A tag keeps its row, and so its models, audits, aliases and parents.

-- Moves what people said from each of the old names to the tag at the same place. Names may be exchanged in one call.
-- A keyword that mirrors a file or an attached table stays as it is written there.
create or replace function tagrel._move_written(old_names text[], new_tags text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    moves constant jsonb := jsonb_object(old_names, new_tags);
    keywords tagrel.user_tags[];
begin
    update tagrel.judgments set tag = moves ->> name where name = any (old_names);
    update tagrel.audit_records set tag = moves ->> tagrel.normalize_tag(tag) where moves ? tagrel.normalize_tag(tag);
    update tagrel.fields set members = array(
        select distinct coalesce(tagrel.normalize_tag(moves ->> member), member) from unnest(members) member order by 1)
    where members && old_names;

    -- These rows are taken out and put back, since a key would refuse them half-way through an exchange.
    with taken as (
        delete from tagrel.user_tags u
        where name = any (old_names) and not tagrel._is_given_elsewhere('catalogue', u.image_key, 'tag', u.tag)
        returning u)
    select array_agg(u) into keywords from taken;
    insert into tagrel.user_tags (image_key, tag, position)
    select image_key, moves ->> name, position from unnest(keywords) on conflict do nothing;
    update tagrel.catalogue_given set value = moves ->> tagrel.normalize_tag(value)
    where kind = 'tag' and moves ? tagrel.normalize_tag(value);
    update tagrel.catalogue_items set tags = array(
        select coalesce(moves ->> tagrel.normalize_tag(tag), tag) from unnest(tags) tag)
    where exists (select from unnest(tags) tag where moves ? tagrel.normalize_tag(tag));

    -- An old file of judgments must still be known under the name that it has, so that it overrules no later answer.
    insert into tagrel.judgment_imports (image_key, name, relevant, reviewer, judged_at, exported_id, turn, box)
    select image_key, tagrel.normalize_tag(moves ->> name), relevant, reviewer, judged_at, exported_id, turn, box
    from tagrel.judgment_imports where name = any (old_names) on conflict do nothing;
end $$;

-- Deletes a tag whose name another is about to take. That one gets its links and its restriction, and what people
-- wrote follows the name.
create or replace function tagrel._give_way(leaving tagrel.tags, heir text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel.alias_tag(leaving.name, null);
    perform tagrel.alias_tag(heir, null) where tagrel._name(heir) = leaving.name;
    update tagrel.aliases set target = heir where target = leaving.name;
    update tagrel.aliases set meaning = heir where meaning = leaving.name;
    with links as (delete from tagrel.implications where leaving.name in (tag, parent) returning *)
    insert into tagrel.implications (tag, parent)
    select * from (
        select case tag when leaving.name then heir else tag end, case parent when leaving.name then heir else parent end
        from links order by id) inherited (tag, parent)
    where tag <> parent on conflict do nothing;
    update tagrel.tags set restriction = leaving.restriction, restricts_branch = leaving.restricts_branch
    where name = heir and (restriction is null or leaving.restriction = 'off');
    perform tagrel._forget_learning(array[leaving.id]);
    delete from tagrel.tags where id = leaving.id;
end $$;

-- Returns the spellings from before. A plain tag or an alias that has one of the new names is merged into its tag.
create or replace function tagrel._rename_tags(tag_ids integer[], spellings text[]) returns text[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    old_spellings constant text[] := array(
        select spelling from unnest(tag_ids) with ordinality given (id, place) join tagrel.tags using (id) order by place);
    old_names constant text[] := array(select tagrel.normalize_tag(unnest(old_spellings)));
    names constant text[] := array(select tagrel.normalize_tag(unnest(spellings)));
    image_ids constant bigint[] := tagrel._images_spoken_of(old_names || names);
begin
    perform tagrel._lock('tags');
    perform tagrel._give_way(taken, renamed.name)
    from unnest(tag_ids, names) new (id, name)
    join tagrel.tags renamed using (id) join tagrel.tags taken on taken.name = new.name
    where taken.id <> all (tag_ids);
    perform tagrel._move_written(old_names, spellings);

    -- No name starts with a space, so two tags can exchange theirs by way of these.
    update tagrel.tags set name = ' ' || id, spelling = ' ' || id where id = any (tag_ids);
    update tagrel.tags t set name = new.name, spelling = new.spelling
    from unnest(tag_ids, names, spellings) new (id, name, spelling) where t.id = new.id;

    -- The survey would put these right too, but until then a yes would count for whichever tag now has an old name.
    update tagrel.relations
    set ancestors = tagrel._renamed(ancestors, old_names, names), descendants = tagrel._renamed(descendants, old_names, names),
        field_values = tagrel._renamed(field_values, old_names, names)
    where (ancestors || descendants || field_values) && old_names;
    update tagrel.entries set ancestors = tagrel._renamed(ancestors, old_names, names) where ancestors && old_names;

    update tagrel.tag_surveys set sought_in_logs = false where tag_id = any (tag_ids);
    perform tagrel._note_tags(names), tagrel._resurvey(image_ids), tagrel._enqueue('score', image_ids);
    return old_spellings;
end $$;

create or replace function tagrel._renamed(listed text[], old_names text[], names text[]) returns text[]
language sql immutable
return array(select coalesce(names[array_position(old_names, name)], name) from unnest(listed) name);
