-- Administering the vocabulary and its models.

create or replace function tagrel._ensure_tag(tag tagrel.tag_text) returns tagrel.tags
language sql strict set search_path = pg_catalog, pg_temp as $$
    select pg_advisory_xact_lock(hashtext('tagrel'), hashtext('tags'));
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
        raise no_data_found using message = format('there is no tag %L', tag), hint = 'Add it with "tagrel tags add".';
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
    update tagrel.tags set requested = true, blocked = false, description = phrase,
        tried_images = case when phrase is not distinct from t.description then tried_images end
    where id = t.id;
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

create or replace function tagrel.alias_tag(alias text, tag text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    source tagrel.tags := tagrel._ensure_tag(alias);
    target tagrel.tags := tagrel._ensure_tag(tagrel.spelling(tag));
    image_ids bigint[];
begin
    if source.id = target.id then
        raise invalid_parameter_value using message = format('%L and %L are one tag already', alias, tag);
    end if;
    with moved as (
        update tagrel.tags set alias_of = target.name, sought_in_logs = false
        where id = source.id or (alias_of = source.name and target.id is not null) returning name)
    select array(
        select id from tagrel.images where key in (
            select image_key from tagrel.user_tags join moved using (name)
            union select image_key from tagrel.judgments join moved using (name)))
    into image_ids;
    perform tagrel._resurvey(image_ids), tagrel._enqueue('survey');
    -- Their pairs now belong to another model, and an owner-tagged or judged pair is always stored.
    perform tagrel._enqueue('score', image_ids);
end $$;
comment on function tagrel.alias_tag is 'Counts the evidence of alias towards tag; a null tag undoes that.';

create or replace function tagrel._retrain(tag_ids bigint[]) returns integer
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue('survey');  -- training waits for it, and so sees the evidence as it is now
    select tagrel._enqueue('train', tag_ids);
    select cardinality(tag_ids);
$$;

create or replace function tagrel.retrain(tag text default null) returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._retrain(case
        when tag is null then array(select id from tagrel.tags where wanted order by id)
        else array[(tagrel._known_tag(tag)).id] end);
$$;
comment on function tagrel.retrain is 'Queues the retraining of a tag, or of every tag. Returns how many.';

create or replace function tagrel.retrain_stale() returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._retrain(array(select id from tagrel.tags where wanted and changes > 0 order by id));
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
comment on function tagrel.cancel_retraining is 'Drops queued and running training. Finished models are kept.';

create or replace function tagrel.roll_back(tag text, version integer default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
declare
    t tagrel.tags := tagrel._known_tag(tag);
    chosen tagrel.models;
begin
    select * into chosen from tagrel.models m
    where tag_id = t.id and not damaged and state in ('retired', 'rejected')
      and coalesce(version = roll_back.version, state = 'retired' and version < (
          select version from tagrel.models where tag_id = t.id and state = 'active'))
    order by version desc limit 1;
    if not found then
        raise no_data_found using
            message = format('%L has no %s to go back to', tag, coalesce('inactive version ' || roll_back.version,
                'earlier version')),
            hint = 'tagrel.model_versions lists those that are kept.';
    end if;
    update tagrel.models set state = 'retired' where tag_id = t.id and state = 'new';
    update tagrel.models set state = 'new' where id = chosen.id;
    update tagrel.tags set obstacle = null where id = t.id;
    perform tagrel._enqueue('release');
    return chosen.version;
end $$;
comment on function tagrel.roll_back is 'Re-scores a tag with a kept version (default: the one before) and switches.';

create or replace function tagrel.prune_models(keep integer) returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    with pruned as (
        delete from tagrel.models where id in (
            select id from (
                select id, row_number() over (partition by tag_id order by version desc) as age
                from tagrel.models where state in ('retired', 'rejected') and settled
            ) inactive where age > keep)
        returning id),
    their_scores as (delete from tagrel.held_out_scores where model_id in (select id from pruned))
    select count(*)::integer from pruned;
$$;
comment on function tagrel.prune_models is 'Deletes all but the newest inactive versions of each tag.';
