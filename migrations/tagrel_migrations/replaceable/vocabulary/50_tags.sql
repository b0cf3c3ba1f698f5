-- Administering the vocabulary, and asking for training.

create or replace function tagrel._ensure_tag(tag tagrel.tag_text) returns tagrel.tags
language sql strict set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock('tags');
    insert into tagrel.tags (name, spelling) values (tagrel.normalize_tag(tag), btrim(tag)) on conflict do nothing;
    select * from tagrel.tags where name = tagrel.normalize_tag(tag);
$$;

create or replace function tagrel._known_tag(tag text) returns tagrel.tags
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    sought text := tagrel._name(tag);
begin
    if not exists (
        select from tagrel.tags where name = sought union all
        select from tagrel.user_tags where name = sought union all
        select from tagrel.judgments where name = sought
    ) then
        raise no_data_found using message = format('there is no tag %L', tag), hint = coalesce(
            (select format('Did you mean %s?', string_agg(quote_literal(other), ' or '))
             from unnest(tagrel._tags_like(tag, 5)) other having count(*) > 0),
            'Add it with "tagrel tags add".');
    end if;
    return tagrel._ensure_tag(tagrel.spelling(tag));
end $$;

create or replace function tagrel.add_tag(tag text, description text default null) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    t tagrel.tags := tagrel._ensure_tag(tagrel.spelling(tag));
    phrase text := case when description is null then t.description else nullif(btrim(description), '') end;
begin
    if t.id is null then
        raise null_value_not_allowed using message = 'add_tag needs a tag';
    end if;
    update tagrel.tags set requested = true, blocked = false, description = phrase where id = t.id;
    perform tagrel._enqueue('survey');
    return t.spelling;
end $$;
comment on function tagrel.add_tag is
    'Asks for a tag, however few its examples. A description is read in place of its name; '''' removes it.';

create or replace function tagrel.block_tag(tag text, blocked boolean default true) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    t tagrel.tags := tagrel._ensure_tag(tagrel.spelling(tag));
begin
    update tagrel.tags set blocked = block_tag.blocked where id = t.id;
    perform tagrel._enqueue('survey');
end $$;
comment on function tagrel.block_tag is 'Hides a tag from every result and stops learning it; false undoes that.';

-- The images on which a person wrote or judged one of these names, with their files or parts.
create or replace function tagrel._images_spoken_of(names text[]) returns bigint[]
language sql stable set search_path = pg_catalog, pg_temp as $$
    select array(select unnest(ids) union select unnest(tagrel._relatives_of(ids))) from (
        select array_agg(id) from tagrel.images where key in (
            select image_key from tagrel.user_tags where name = any (names)
            union select image_key from tagrel.judgments where name = any (names))) spoken (ids)
$$;

create or replace function tagrel.alias_tag(alias text, tag text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    moved text[] := tagrel._point_alias((tagrel._ensure_tag(alias)).name, (tagrel._ensure_tag(tag)).name);
    image_ids bigint[] := tagrel._images_spoken_of(moved);
begin
    update tagrel.tag_surveys set sought_in_logs = false
    where tag_id in (select id from tagrel.tags where name = any (moved));
    perform tagrel._resurvey(image_ids), tagrel._enqueue('survey');
    -- Their pairs now belong to another model, and an owner-tagged or judged pair is always stored.
    perform tagrel._enqueue('score', image_ids);
end $$;
comment on function tagrel.alias_tag is
    'Counts the evidence of alias towards tag; a null tag undoes that. Aliases may form a chain.';

-- Only wanted tags are trained, and the survey wants no frozen one. A training that is running loses its job, and with it
-- the right to store a model.
create or replace function tagrel._freeze(tag_ids integer[], frozen boolean) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    update tagrel.tags set frozen = _freeze.frozen where id = any (tag_ids);
    update tagrel.tag_surveys set wanted = false where tag_id = any (tag_ids) and frozen;
    delete from tagrel.jobs where kind = 'train' and subject = any (tag_ids) and frozen;
    delete from tagrel.failed_jobs where kind = 'train' and subject = any (tag_ids) and frozen;
    select tagrel._enqueue('survey');
$$;

create or replace function tagrel.freeze_tag(tag text, frozen boolean default true) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    t tagrel.tags := tagrel._known_tag(tag);
begin
    if frozen and not exists (select from tagrel._models_due where tag_id = t.id) then
        raise object_not_in_prerequisite_state using message = format('%L has no model in use to keep', tag);
    end if;
    perform tagrel._freeze(array[t.id], frozen);
end $$;
comment on function tagrel.freeze_tag is 'Keeps a tag''s model as it is, whatever evidence comes; false undoes that.';

create or replace function tagrel.retrain(tag text default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    t tagrel.tags;
begin
    if tag is null then
        return tagrel._retrain(array(select tag_id from tagrel.tag_surveys where wanted order by 1));
    end if;
    t := tagrel._known_tag(tag);
    if t.frozen then
        raise object_not_in_prerequisite_state using
            message = format('%L is frozen, so it is not retrained', tag), hint = 'See "tagrel tags freeze --undo".';
    end if;
    return tagrel._retrain(array[t.id]);
end $$;
comment on function tagrel.retrain is 'Queues the retraining of a tag, or of every tag. Returns how many.';

create or replace function tagrel.retrain_stale() returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._retrain(array(
        select tag_id from tagrel._training_needs where wanted and unseen_evidence + unseen_judgments > 0 order by 1));
$$;
comment on function tagrel.retrain_stale is 'Queues the retraining of the tags whose evidence has changed at all.';

create or replace function tagrel.cancel_retraining(tag text default null) returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    with cancelled as (
        delete from tagrel.jobs where id in (
            select id from tagrel.jobs where kind = 'train'
              and (tag is null or subject = (select id from tagrel.tags where name = tagrel._name(tag)))
            for update skip locked)
        returning subject)
    select count(distinct subject)::integer from cancelled;
$$;
comment on function tagrel.cancel_retraining is
    'Drops the queued and running training of a tag, or of every tag. Finished models are kept.';
