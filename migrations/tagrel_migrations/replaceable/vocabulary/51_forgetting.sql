-- Forgetting a tag wholly.

-- Whether a tag comes from the collection itself: from files, tables, logs, captions, the catalogue, the thesaurus or
-- the starter vocabulary. Such a tag would be learned again if it were only deleted.
create or replace function tagrel._would_return(tag text) returns boolean
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select exists (select from tagrel.user_tags where name = any (names) and not starts_with(image_key, 'uploads/'))
        or exists (
            select from tagrel.tags t left join tagrel.tag_surveys s on s.tag_id = t.id
            where t.name = any (names) and (t.term_id is not null or s.starter or s.clicked + s.searched + s.captioned > 0))
        or exists (
            select from (select distinct unnest(tags) from tagrel.catalogue_items) sheet (written)
            where tagrel.normalize_tag(written) = any (names))
    from tagrel._written_as(array[tagrel._name(tag)]) names
$$;

-- Deletes all that tagrel worked out for these tags. The caller holds the lock on tags.
create or replace function tagrel._forget_learning(tag_ids integer[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    entry_ids constant integer[] := array(select id from tagrel.entries where tag_id = any (tag_ids));
    shown_on bigint[];
begin
    -- A training that is running loses its job, and with it the right to store a model.
    delete from tagrel.jobs where kind in ('name', 'train') and subject = any (tag_ids);
    delete from tagrel.failed_jobs where kind in ('name', 'train') and subject = any (tag_ids);
    delete from tagrel.trainings where tag_id = any (tag_ids);
    delete from tagrel.name_vectors
    where phrase in (select phrase from tagrel.tag_surveys where tag_id = any (tag_ids))
      and phrase not in (select phrase from tagrel.tag_surveys where tag_id <> all (tag_ids));

    perform tagrel._lock('switch');
    with deleted as (delete from tagrel.scores where entry_id = any (entry_ids) returning image_id)
    select array(select distinct image_id from deleted) into shown_on;
    update tagrel.selections s
    set tag_ids = array(select id from unnest(s.tag_ids) id where id <> all (_forget_learning.tag_ids))
    where image_id = any (shown_on) and s.tag_ids && _forget_learning.tag_ids;
    delete from tagrel.entries where id = any (entry_ids);
    perform tagrel._delete_models(array(select id from tagrel.models where tag_id = any (tag_ids)));
    perform tagrel._enqueue('score', shown_on), tagrel._enqueue('survey');  -- another tag may get its place
end $$;

create or replace function tagrel.forget_tag(tag text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
declare
    forgotten constant tagrel.tags := tagrel._known_tag(forget_tag.tag);  -- which takes the lock on tags
    names constant text[] := tagrel._written_as(array[forgotten.name]);
    tag_ids constant integer[] := array(select id from tagrel.tags where name = any (names));
    stays_blocked constant boolean := tagrel._would_return(forgotten.name);
    spellings text[];
begin
    perform tagrel.drop_audit(id) from tagrel.audit_records where tagrel._name(tag) = forgotten.name;
    delete from tagrel.judgment_imports where name = any (names);
    delete from tagrel.sidecar_rejections where tagrel.normalize_tag(tag) = any (names);
    update tagrel.presses set withdrawn = '[]' where exists (  -- or Undo would bring the tag back
        select from jsonb_array_elements(withdrawn) j where tagrel.normalize_tag(j ->> 'tag') = any (names));
    delete from tagrel.dealt_cards where tagrel.normalize_tag(tag) = any (names);
    delete from tagrel.keyword_steps where name = any (names) or parent_name = any (names);
    delete from tagrel.distinct_tags where name = any (names) or other = any (names);
    -- The tags below it lose their place in a restricted branch, and must not come to be proposed for that.
    update tagrel.tags set restriction = restricted_to, restricts_branch = true
    where restriction is distinct from restricted_to
      and name in (select tagrel._name(tag) from tagrel.implications where parent = any (names));
    delete from tagrel.implications where tag = any (names) or parent = any (names);
    delete from tagrel.aliases where name = any (names);
    delete from tagrel.fields where members <@ names;
    update tagrel.fields set members = array(select unnest(members) except select unnest(names) order by 1)
    where members && names;

    -- A name that stays blocked gets a new row. To an audit the old one's pairs are then lost, like those of a deleted
    -- image: they keep their answers, and are not asked about again. So the rows go before the judgments do.
    perform tagrel._forget_learning(tag_ids);
    with gone as (delete from tagrel.tags where id = any (tag_ids) returning spelling)
    select array(table gone) into spellings;
    perform tagrel.block_tag(spelling) from unnest(spellings) spelling where stays_blocked;
    delete from tagrel.user_tags where name = any (names);
    delete from tagrel.judgments where name = any (names);
    perform tagrel._follow_models();
    return stays_blocked;
end $$;
comment on function tagrel.forget_tag is
    'Deletes a tag with its models, results, owner tags and judgments. True if it stays blocked, or it would return.';
