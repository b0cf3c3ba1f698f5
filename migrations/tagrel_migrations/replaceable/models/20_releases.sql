-- How a model moves. Training and admins only say which model of a tag is chosen. A release then brings the stored
-- results into line with what is chosen, so no order of trainings, rollbacks and blocks can lose a request.
--
-- A model is
--   chosen      the one that its tag should use in its feature set. _choose_model makes it so, after a training or a
--               rollback. Nothing else ends that, so a tag keeps its model when a later training fails.
--   kept        one that was chosen before. roll_back chooses it again, and prune_models deletes it.
--   rejected    one that was clearly worse than the chosen one when it was trained, that a standing audit held
--               back, or that rests on something which was taken back. Otherwise it is like a kept one.
--
-- A release is opened when what is in service differs from what is chosen. It is
--   scoring     Its models are its staged entries. Ranges of images are scored against them, and uploads are too.
--               When every range has succeeded, it switches: in one transaction its entries become active, and those
--               that they displace, or whose tag has no more use for a model, become replaced.
--   annotating  Ranges of images are annotated again, and the scores of the entries that it ended are deleted.
--   done        Those entries are gone.
-- A staged entry that will never serve becomes dropped.
--
-- Two releases can run at a time. A short one has a few entries and changes no setting, and its ranges go first. A long
-- one has all else. So a correction waits for no more than the short release before it. If its tag is staged in the long
-- release, that entry is dropped.
--
-- The tags of one field, or of one tree of the hierarchy, are a family. Their probabilities depend on each other, so
-- when one of them changes, they all get new entries.
--
-- A feature set is
--   filling     It stands beside the active set, and images are being given its vectors.
--   learning    Every image has its vector, and training has moved to it. When every tag has been tried, its models
--               go into a release.
--   active      That release has switched.
--   retired     It was displaced or given up. _tidy deletes it bit by bit.
--
-- Three locks keep this in order, and are taken in this order. An application's own writes take none of them.
--   tags        Held for every move in this file.
--   switch      Shared by whoever writes scores, and taken alone to change which entries are scored. This leaves no
--               gap: an upload that is scored before a release opens falls in one of the release's ranges, and one that
--               is scored afterwards sees the release's entries.
--   stripes     See _lock_images.

-- Models --------------------------------------------------------------------------------------------------------------

-- The models that should be in service. One that was learned from enough examples stays when their images go.
create or replace view tagrel._models_due as
select m.id as model_id, m.tag_id, m.feature_set_id, m.damaged
from tagrel.models m
join tagrel._tags t on t.id = m.tag_id
join tagrel.tag_surveys s using (tag_id)
cross join tagrel._settings settings
where m.state = 'chosen' and not t.hidden and t.restricted_to is distinct from 'off'
  and (s.wanted or t.frozen
      or (settings.learns_from_evidence and (m.examples >= settings.min_examples or m.rolled_back_to)));

-- An image may get other pixels while a training runs. What that training says of the old ones does not count.
create or replace view tagrel._held_out_scores as
select image_id, model_id, score, probability, odds from tagrel.held_out_scores h
where revision is null or revision = any (array(select v.revision from tagrel.vectors v where v.image_id = h.image_id));

create or replace function tagrel._choose_model(model integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    update tagrel.models set state = 'kept', rolled_back_to = false
    where state = 'chosen'
      and (tag_id, feature_set_id) = (select tag_id, feature_set_id from tagrel.models where id = model);
    update tagrel.models set state = 'chosen' where id = model;
$$;

create or replace function tagrel._reject_model(model integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    update tagrel.models set state = 'rejected' where id = model;
$$;

create or replace function tagrel._retrain(tag_ids bigint[]) returns integer
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue('survey');  -- training waits for it, and so sees the evidence as it is now
    select tagrel._enqueue('train', tag_ids);
    select cardinality(tag_ids);
$$;

-- A model that fails its checksum scores nothing more. The scores that it stored stay until a new one replaces them.
create or replace function tagrel._mark_damaged(model integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with marked as (update tagrel.models set damaged = true where id = model and not damaged returning tag_id, state)
    select tagrel._retrain(array[tag_id]) from marked where state = 'chosen';
$$;

-- Rejects models that rest on something which was taken back. Each tag's last other version serves in their place, if
-- it has one, until the tag has been trained again.
create or replace function tagrel._disown_models(model_ids integer[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    tag_ids constant integer[] := array(select distinct tag_id from tagrel.models where id = any (model_ids));
begin
    if tag_ids = '{}' then
        return;
    end if;
    delete from tagrel.jobs where kind = 'train' and subject = any (tag_ids);
    update tagrel.models set state = 'rejected', taken_back = true where id = any (model_ids);
    perform tagrel._choose_model(id) from (
        select distinct on (tag_id, feature_set_id) id, state from tagrel.models
        where tag_id = any (tag_ids) and state <> 'rejected' and not damaged
        order by tag_id, feature_set_id, state = 'chosen' desc, version desc) best
    where state = 'kept';
    perform tagrel._retrain(tag_ids), tagrel._enqueue('release');
end $$;

-- A tag with too few examples cannot be trained out of what its models learned. So a model goes when the description
-- that it read or the children that it stands for are gone, or when over a tenth of its positives are still there and
-- are examples no more, as after an alias, a parent, a yes or an owner tag was taken back. Deleted images do not count.
create or replace function tagrel._disown_unfounded_models() returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
begin
    perform tagrel._disown_models(array(
        select m.id from tagrel.models m
        join tagrel._tags t on t.id = m.tag_id
        join tagrel.tag_surveys s using (tag_id)
        join tagrel._training_needs n using (tag_id)
        left join tagrel.relations r using (name)
        cross join tagrel._settings
        where m.state <> 'rejected' and not (t.frozen or t.hidden)
          and s.examples + coalesce(r.inherited_examples, 0) < min_examples
          and (m.details ->> 'description' <> coalesce(t.description, '')
            or (m.source_weights ? 'children' and coalesce(r.descendants, '{}') = '{}')
            or (n.has_moved or n.unseen_evidence + n.unseen_judgments > 0) and cardinality(m.positives) < 10 * (
              select count(*) from unnest(m.positives) positive
              where exists (select from tagrel.vectors where image_id = positive) and positive not in (
                  select coalesce(part.id, image_id) from tagrel.evidence e join tagrel.tags own on own.id = e.tag_id
                  left join tagrel.images part on part.file_id = e.image_id
                  where own.name = any (t.name || r.descendants) and strength > 0)))));
end $$;

-- Makes every tag due for training. A training that is running loses its job, and with it the right to store a model.
create or replace function tagrel._forget_trainings() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock('tags');
    delete from tagrel.jobs where kind = 'train';
    delete from tagrel.failed_jobs where kind = 'train';
    delete from tagrel.trainings;
    select tagrel._enqueue('survey');
$$;

create or replace function tagrel.roll_back(tag text, version integer default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
declare
    t tagrel.tags := tagrel._known_tag(tag);
    next_set text := (select name from tagrel.feature_sets where state in ('filling', 'learning'));
    -- Going back twice in a row goes back two versions, though the first is not in service yet.
    present integer := (
        select min(version) from tagrel.models m where tag_id = t.id
        and (state = 'chosen' or id in (select model_id from tagrel.entries where state = 'active'))
        and feature_set_id = (select id from tagrel.feature_sets where state = 'active'));
    model tagrel.models;
begin
    if next_set is not null then
        raise object_not_in_prerequisite_state using
            message = format('the features are being changed to %s, which replaces every model of %L', next_set, tag),
            hint = 'Wait for the change, or set the features back.';
    end if;
    select * into model from tagrel.models m
    where tag_id = t.id and not damaged and feature_set_id = (select id from tagrel.feature_sets where state = 'active')
      and case when roll_back.version is null then state = 'kept' and version < present
          else version = roll_back.version end
    order by version desc limit 1;
    if not found then
        raise no_data_found using
            message = format('%L has no %s to go back to', tag,
                coalesce('version ' || roll_back.version, 'earlier version')),
            hint = 'tagrel.model_versions lists those that are kept.';
    end if;
    perform tagrel._choose_model(model.id);
    update tagrel.models set rolled_back_to = true where id = model.id;
    if not exists (select from tagrel._models_due where model_id = model.id) then
        raise object_not_in_prerequisite_state using
            message = format('%L is %s, so no version of it is used', tag,
                case when t.blocked then 'blocked' else 'not listed' end),
            hint = 'Ask for it with "tagrel tags add" first.';
    end if;
    -- Neither a training under way nor evidence that is older than this request may undo it.
    delete from tagrel.jobs where kind = 'train' and subject = t.id;
    insert into tagrel.trainings (tag_id, feature_set_id, rolled_back_at)
    values (t.id, model.feature_set_id, clock_timestamp())
    on conflict (tag_id, feature_set_id) do update set rolled_back_at = excluded.rolled_back_at;
    perform tagrel._enqueue('release'), tagrel._enqueue('survey');
    return model.version;
end $$;
comment on function tagrel.roll_back is 'Re-scores a tag with a kept version (default: the one before) and switches.';

-- Rows that an application has locked belong to an image that it is deleting, and are left to that.
create or replace function tagrel._delete_models(model_ids integer[]) returns integer
language sql set search_path = pg_catalog, pg_temp as $$
    delete from tagrel.held_out_scores where ctid = any (array(
        select ctid from tagrel.held_out_scores where model_id = any (model_ids) for update skip locked));
    delete from tagrel.models where id = any (model_ids);
    select cardinality(model_ids);
$$;

create or replace function tagrel._prune(keep integer, spared integer[]) returns integer
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock('tags');
    select tagrel._delete_models(array(
        select id from (
            select id, row_number() over (partition by tag_id order by version desc) as age from tagrel.models m
            where state <> 'chosen' and not exists (select from tagrel.entries where model_id = m.id)
        ) inactive where age > keep and id <> all (spared)));
$$;

-- Each tag's version from before its latest review, and the one after it, by which it is known. Versions less than half
-- an hour apart belong to one review.
create or replace view tagrel._models_before_review as
select unnest(array[id, next_id]) as id from (
    select distinct on (tag_id) id, next_id from (
        select id, tag_id, version, lead(id) over by_age as next_id, lead(reviewed) over by_age
            and (not reviewed or lead(trained_at) over by_age > trained_at + interval '30 minutes') as is_before
        from tagrel.models window by_age as (partition by tag_id order by version)) versions
    where is_before order by tag_id, version desc) latest;

create or replace function tagrel.prune_models(keep integer) returns integer
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._prune(keep, spared => '{}');
$$;
comment on function tagrel.prune_models is 'Deletes all but the newest inactive versions of each tag.';

-- Ranges --------------------------------------------------------------------------------------------------------------

create or replace function tagrel._range_width() returns bigint language sql immutable return 1024;

-- A short release has little to do for each image, so its ranges are wider.
create or replace function tagrel._short_range_width() returns bigint language sql immutable return 16 * 1024;

-- A range's job writes the results of many images without locking their rows, which an application may be holding. It
-- takes their stripes alone instead, and jobs for single images share theirs.
create or replace function tagrel._lock_images(image_ids bigint[], shared boolean) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock('stripe ' || stripe, shared)
    from (select distinct id / tagrel._range_width() % 256 from unnest(image_ids) id order by 1) stripes (stripe);
$$;

create or replace function tagrel._lock_range(first_image bigint, last_image bigint) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock_images(
        last_image || array(select generate_series(first_image, last_image, tagrel._range_width())), shared => false);
$$;

-- Cuts the described images between two ids into ranges, and queues a job for each.
create or replace function tagrel._add_ranges(release tagrel.releases, lowest bigint, highest bigint, width bigint)
returns void language sql set search_path = pg_catalog, pg_temp as $$
    with recursive starts (first_image) as (
        select min(image_id) from tagrel.descriptions where image_id >= lowest
        union all
        select (select min(image_id) from tagrel.descriptions where image_id >= (first_image / width + 1) * width)
        from starts where first_image < highest
    ), added as (
        insert into tagrel.ranges (release_id, first_image, last_image)
        select release.id, first_image, (
            select max(image_id) from tagrel.descriptions
            where image_id < (first_image / width + 1) * width and image_id <= highest)
        from starts where first_image <= highest returning id)
    select tagrel._enqueue(
        case release.state when 'scoring' then 'rescore' else 'annotate' end, array(select id from added order by id),
        urgent => release.is_short);
$$;

create or replace function tagrel._drop_ranges(range_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    delete from tagrel.failed_jobs where kind in ('rescore', 'annotate') and subject = any (range_ids);
    delete from tagrel.ranges where id = any (range_ids);
$$;

-- A range that failed is tried again in parts, until an image that is to blame stands alone and can be named.
create or replace function tagrel._split_range(range_id bigint) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._add_ranges(release, first_image, last_image, (last_image - first_image) / 16 + 1)
    from tagrel.ranges r join tagrel.releases release on release.id = r.release_id where r.id = range_id;
    select tagrel._drop_ranges(array[range_id]);
    select tagrel._enqueue('release');
$$;

-- The last range of a release moves it on. The lock keeps two that end together from leaving that to each other.
create or replace function tagrel._finish_range(range_id bigint) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    its_release integer;
begin
    update tagrel.ranges set done = true where id = range_id returning release_id into its_release;
    perform tagrel._lock('last range');
    perform tagrel._enqueue('release')
    where not exists (select from tagrel.ranges where release_id = its_release and not done);
end $$;

-- Moves a release to its next state, with the ranges of that state.
create or replace function tagrel._enter_state(release_id integer, new_state text, has_work boolean) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._drop_ranges(array(select id from tagrel.ranges r where r.release_id = _enter_state.release_id));
    update tagrel.releases set state = new_state where id = release_id;
    select tagrel._add_ranges(release, 0, (2 ^ 62)::bigint,
        case when is_short and not annotates_all then tagrel._short_range_width() else tagrel._range_width() end)
    from tagrel.releases release where id = release_id and has_work;
$$;

-- Feature sets --------------------------------------------------------------------------------------------------------

-- What the switch to the next feature set would cost as things stand. It waits while there is any.
create or replace view tagrel._losses as
select next.id as feature_set_id, next.name as features, loss.*
from tagrel.feature_sets next, lateral (
    select 'image' as kind, count(*) as count, min(i.key) as example
    from tagrel.vectors v join tagrel.images i on i.id = v.image_id
    where v.feature_set_id = (select id from tagrel.feature_sets where state = 'active')
      and not exists (select from tagrel.vectors where image_id = v.image_id and feature_set_id = next.id)
      and not exists (select from tagrel.images where file_id = v.image_id)
    union all
    select 'tag', count(*), min(t.spelling)
    from tagrel._models_due d join tagrel.tags t on t.id = d.tag_id
    where next.state = 'learning' and d.feature_set_id = (select id from tagrel.feature_sets where state = 'active')
      and not exists (select from tagrel._models_due where tag_id = d.tag_id and feature_set_id = next.id)) loss
where next.state in ('filling', 'learning') and not next.forced and loss.count > 0;

-- Gives up the next feature set, if there is one. If its release is being scored, the active entries stay as they are.
create or replace function tagrel._give_up_next_set() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    given_up tagrel.feature_sets;
    its_release integer;
begin
    perform tagrel._lock('tags');
    select * into given_up from tagrel.feature_sets where state in ('filling', 'learning');
    if not found then
        return;
    end if;
    perform tagrel._lock('switch');
    update tagrel.feature_sets set state = 'retired' where id = given_up.id;
    select id into its_release from tagrel.releases where state = 'scoring' and feature_set_id = given_up.id;
    if found then
        update tagrel.entries set state = 'dropped', ended_by = its_release where release_id = its_release;
        perform tagrel._enter_state(its_release, 'annotating', has_work => true), tagrel._enqueue('release');
    end if;
    delete from tagrel.jobs where kind in ('name', 'train') and given_up.state = 'learning';
    perform tagrel._enqueue('survey');
end $$;

create or replace function tagrel.switch_features() returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    features text;
begin
    update tagrel.feature_sets set forced = true where state in ('filling', 'learning') returning name into features;
    if not found then
        raise no_data_found using message = 'the features are not being changed';
    end if;
    perform tagrel._enqueue('survey');
    return features;
end $$;
comment on function tagrel.switch_features is
    'Lets a change of features go on, though some images have no new vector or some tags no new model.';

-- Moves the next feature set along. Returns the set that a release may be opened for: that one, once it is ready.
create or replace function tagrel._set_to_release() returns integer
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    next tagrel.feature_sets;
begin
    select * into next from tagrel.feature_sets where state in ('filling', 'learning');
    if next.state = 'filling' and not tagrel._any_bulk_job('{describe,redescribe}') then
        if not exists (select from tagrel._losses) then
            update tagrel.feature_sets set state = 'learning' where id = next.id;
            delete from tagrel.jobs where kind in ('name', 'train');  -- they were queued for the active set
            delete from tagrel.failed_jobs where kind = 'train';
            perform tagrel._enqueue('survey');
        end if;
    elsif next.state = 'learning' and not exists (
        select from tagrel.tag_surveys s where wanted and next.width is not null
        and not exists (select from tagrel.trainings where tag_id = s.tag_id and feature_set_id = next.id)
        and not exists (select from tagrel.failed_jobs where kind = 'train' and subject = s.tag_id)
    ) then
        if not exists (select from tagrel._losses) then
            return next.id;
        end if;
    end if;
    return (select id from tagrel.feature_sets where state = 'active');
end $$;

-- For a collection that has no image left, and starts afresh.
create or replace function tagrel._drop_every_set() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._lock('tags');
    select tagrel._lock('switch');
    select tagrel._drop_ranges(array(select id from tagrel.ranges));
    delete from tagrel.entries;
    delete from tagrel.releases;
    delete from tagrel.feature_sets;
$$;

-- Releases ------------------------------------------------------------------------------------------------------------

-- The newest release that has switched. Its selection is the one in force, whatever the settings have become since.
create or replace view tagrel._release_in_force as
select * from tagrel.releases where switched_at is not null order by id desc limit 1;

-- The active entries whose tags have no use for a model of this feature set.
create or replace function tagrel._entries_to_withdraw(set_id integer) returns setof integer
language sql stable set search_path = pg_catalog, pg_temp as $$
    select e.id from tagrel.entries e join tagrel.models m on m.id = e.model_id
    where e.state = 'active' and (m.feature_set_id <> set_id or e.tag_id not in (
        select tag_id from tagrel._models_due where feature_set_id = set_id));
$$;

-- The entries that a feature set's models should have.
create or replace view tagrel._entries_due as
select feature_set_id, model_id, tag_id, r.field, coalesce(r.ancestors, '{}') as ancestors,
    case when r.name is null then '' else md5(
        string_agg(concat(model_id, ' ', r.field, r.ancestors), ' ') over family) end as family
from tagrel._models_due d join tagrel.tags t on t.id = d.tag_id left join tagrel.relations r using (name)
where not damaged
window family as (
    partition by feature_set_id, coalesce(r.family, t.name) order by model_id
    rows between unbounded preceding and unbounded following);

create or replace function tagrel._most_short_entries() returns integer language sql immutable return 64;

-- What an image shows is stored whatever the floor.
create or replace function tagrel._entry_settings(out floor real, out suspect_below real)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    select least((s.selection -> 'floor')::real, tagrel._likely()), s.suspect_below into floor, suspect_below
    from tagrel._settings s;
end $$;

-- The entries that are due, and are neither in service nor staged. A family waits while a short release has one of its
-- tags. All of them fit into a short release if they are few. Otherwise the families that a person corrected do.
create or replace function tagrel._entries_waiting(set_id integer) returns table (model_id integer, fits_short boolean)
language sql stable set search_path = pg_catalog, pg_temp set jit = off as $$
    with families as (
        select array_agg(d.model_id) as model_ids, count(*) as size, bool_or(
            (m.reviewed or m.rolled_back_to) and not exists (
                select from tagrel.entries e where e.model_id = d.model_id and e.state = 'active')) as is_corrected
        from tagrel._entries_due d join tagrel.models m on m.id = d.model_id, tagrel._entry_settings() s
        where d.feature_set_id = set_id and not exists (
            select from tagrel.entries e
            where (e.model_id, e.family, e.floor, e.suspect_below) = (d.model_id, d.family, s.floor, s.suspect_below)
              and e.state in ('staged', 'active'))
        group by coalesce(nullif(d.family, ''), d.model_id::text)
        having not bool_or(d.tag_id in (
            select e.tag_id from tagrel.entries e join tagrel.releases r on r.id = e.release_id
            where e.state = 'staged' and r.is_short)))
    select unnest(model_ids), sum(size) over () <= tagrel._most_short_entries() or (is_corrected
        and sum(size) over (partition by is_corrected order by size, model_ids) <= tagrel._most_short_entries())
    from families
$$;

create or replace function tagrel._stage(set_id integer, selection jsonb, model_ids integer[], is_short boolean)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    opened integer;
begin
    perform tagrel._lock('switch');
    insert into tagrel.releases (feature_set_id, state, selection, is_short)
    values (set_id, 'scoring', selection, is_short) returning id into opened;
    -- A family that the long release has staged leaves it as a whole.
    with overtaken as (
        select id, family from tagrel.entries
        where state = 'staged' and tag_id in (select tag_id from tagrel.models where id = any (model_ids)))
    update tagrel.entries set state = 'dropped', ended_by = opened where state = 'staged'
      and (id in (select id from overtaken) or family in (select family from overtaken where family <> ''));
    insert into tagrel.entries (release_id, tag_id, model_id, state, floor, suspect_below, field, ancestors, family)
    select opened, tag_id, model_id, 'staged', floor, suspect_below, field, ancestors, family
    from tagrel._entries_due, tagrel._entry_settings() where model_id in (select unnest(model_ids)) order by model_id;
    perform tagrel._enter_state(opened, 'scoring', has_work => cardinality(model_ids) > 0);
end $$;

-- Opens a release if anything in service differs from what is due, and there is room for one. Returns whether it did.
create or replace function tagrel._open_release() returns boolean
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    set_id constant integer := tagrel._set_to_release();
    asked constant jsonb := (select selection from tagrel._settings);
    in_force constant tagrel.releases := (select r from tagrel.releases r join tagrel._release_in_force using (id));
    short constant tagrel.releases := (select r from tagrel.releases r where state <> 'done' and is_short);
    long constant tagrel.releases := (select r from tagrel.releases r where state <> 'done' and not is_short);
    keeps_features constant boolean := (in_force.feature_set_id = set_id) is true;
    keeps_settings constant boolean := keeps_features and in_force.selection = asked;
    -- New settings take every entry that waits. Other features leave no room for a short release until their switch.
    allows_short constant boolean := case when long.id is null then keeps_settings
        else keeps_features and long.feature_set_id = set_id end is true;
    few integer[];
    others integer[];
begin
    if set_id is null or (long.id is not null and (short.id is not null or not allows_short)) then
        return false;
    end if;
    select coalesce(array_agg(model_id) filter (where fits_short and allows_short), '{}'),
        coalesce(array_agg(model_id) filter (where not (fits_short and allows_short)), '{}')
    into few, others from tagrel._entries_waiting(set_id);
    if short.id is null and allows_short and (few <> '{}' or exists (select from tagrel._entries_to_withdraw(set_id))) then
        perform tagrel._stage(set_id, in_force.selection, few, is_short => true);
    elsif long.id is null and (keeps_features or short.id is null) and (others <> '{}' or not keeps_settings) then
        perform tagrel._stage(set_id, asked, others, is_short => false);
    else
        return false;
    end if;
    return true;
end $$;

create or replace function tagrel._switch(release tagrel.releases) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    in_force constant tagrel.releases := (select r from tagrel.releases r join tagrel._release_in_force using (id));
    chosen_by constant jsonb := case when release.is_short then in_force.selection else release.selection end;
    -- With the default selector, an image's annotations follow from its stored pairs alone. Other selectors look at
    -- every pair, so any new model may change any image.
    everything constant boolean := chosen_by ->> 'selector' <> 'expected-f'
        or (in_force.selection, in_force.feature_set_id) is distinct from (chosen_by, release.feature_set_id);
begin
    perform tagrel._hold_back_for_audits(release.id);
    perform tagrel._lock('switch');
    -- A staged model that turned out to be damaged has not scored every range.
    update tagrel.entries set state = 'dropped', ended_by = release.id
    where state = 'staged' and release_id = release.id and model_id in (select id from tagrel.models where damaged);
    update tagrel.entries set state = 'replaced', ended_by = release.id where state = 'active' and (
        tag_id in (select tag_id from tagrel.entries where state = 'staged' and release_id = release.id)
        or id in (select tagrel._entries_to_withdraw(release.feature_set_id)));
    update tagrel.entries set state = 'active' where state = 'staged' and release_id = release.id;
    update tagrel.feature_sets set state = 'retired' where state = 'active' and id <> release.feature_set_id;
    update tagrel.feature_sets set state = 'active' where state <> 'active' and id = release.feature_set_id;
    update tagrel.releases set switched_at = now(), annotates_all = everything where id = release.id;
    -- Short releases that overtook this one are newer, so one of them is the release in force.
    update tagrel.releases set selection = chosen_by where id >= release.id and switched_at is not null;
    perform tagrel._enter_state(release.id, 'annotating', has_work => exists (select from tagrel.entries));
end $$;

-- The release job: makes every move that can be made now.
create or replace function tagrel._advance() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    release tagrel.releases;
begin
    perform tagrel._lock('tags');
    -- Deleting an image that cannot be scored lets its release go on.
    perform tagrel._drop_ranges(array(
        select r.id from tagrel.ranges r
        join tagrel.failed_jobs f on f.subject = r.id and f.kind in ('rescore', 'annotate')
        where not exists (select from tagrel.descriptions where image_id between first_image and last_image)));
    loop
        select * into release from tagrel.releases r
        where state <> 'done' and not exists (select from tagrel.ranges where release_id = r.id and not done)
        order by id limit 1;
        if release.state = 'scoring' then
            perform tagrel._switch(release);
        elsif release.state = 'annotating' then
            delete from tagrel.entries where ended_by = release.id;
            perform tagrel._enter_state(release.id, 'done', has_work => false);
        else
            exit when not tagrel._open_release();
        end if;
    end loop;
end $$;

-- Deletes what no release needs any more: old versions, old releases, and some of a retired feature set.
create or replace function tagrel._tidy() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    listed_releases constant integer := 100;
    vectors_at_once constant integer := 20000;
    retired integer[] := array(select id from tagrel.feature_sets where state = 'retired');
    emptied bigint[];
begin
    perform tagrel._prune(keep_versions, array(table tagrel._models_before_review)) from tagrel._settings;
    delete from tagrel.releases r
    where id < (select id from tagrel._release_in_force) - listed_releases and state = 'done'
      and not exists (select from tagrel.entries where release_id = r.id);
    if cardinality(retired) = 0 then
        return;
    end if;
    with deleted as (
        delete from tagrel.vectors where ctid = any (array(
            select ctid from tagrel.vectors where feature_set_id = any (retired)
            limit vectors_at_once for update skip locked))
        returning image_id)
    select array(table deleted) into emptied;
    -- An image with no vector at all is evidence for nothing.
    perform tagrel._resurvey(array(
        select id from unnest(emptied) id where not exists (select from tagrel.vectors where image_id = id)));
    if cardinality(emptied) = vectors_at_once then
        perform tagrel._enqueue('release');
    end if;
    perform tagrel._delete_models(array(
        select id from tagrel.models m
        where feature_set_id = any (retired) and not exists (select from tagrel.entries where model_id = m.id)));
    delete from tagrel.feature_sets f where id = any (retired)
      and not exists (select from tagrel.models where feature_set_id = f.id)
      and not exists (select from tagrel.vectors where feature_set_id = f.id);
end $$;
