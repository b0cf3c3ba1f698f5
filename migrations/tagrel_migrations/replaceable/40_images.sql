-- Adding and finding images.

create or replace function tagrel.add_image(
    key text, uri text default null, content bytea default null, tags text[] default null, owner text default null
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
begin
    insert into tagrel.images (key, uri, content, owner)
    values (add_image.key, add_image.uri, add_image.content, add_image.owner) on conflict (key) do nothing;
    if not found then
        -- A new location replaces stored bytes, and new bytes a location.
        update tagrel.images set uri = add_image.uri, content = add_image.content
        where key = add_image.key and num_nonnulls(add_image.uri, add_image.content) > 0
          and (uri, content) is distinct from (add_image.uri, add_image.content);
        update tagrel.images set owner = add_image.owner
        where key = add_image.key and add_image.owner is not null and owner is distinct from add_image.owner;
    end if;
    insert into tagrel.user_tags (image_key, tag, position)
    select add_image.key, tag, place from unnest(add_image.tags) with ordinality given (tag, place) where tag ~ '\S'
    on conflict do nothing;
    return (select id from tagrel.images where key = add_image.key);
end $$;
comment on function tagrel.add_image is 'Adds or updates an image and adds its owner tags. Safe to repeat.';

create or replace function tagrel._name(tag text) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce(
        (select alias_of from tagrel.tags where name = tagrel.normalize_tag(tag)), tagrel.normalize_tag(tag))
$$;

create or replace function tagrel.spelling(tag text) returns text
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select coalesce((select spelling from tagrel.tags where name = tagrel._name(tag)), tag)
$$;
comment on function tagrel.spelling is 'A tag as the views spell it, from any spelling or alias of it.';

create or replace function tagrel.search(
    all_of text[], none_of text[] default null, min_probability real default null, owner text default null,
    key_prefix text default null, max_rows integer default 100, skip_rows integer default 0
) returns table (image_id bigint, image_key text, score real, probability real, user_tagged boolean)
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_custom_plan as $$
#variable_conflict use_column
declare
    stored_from real := (select value::real from tagrel.settings where name = 'floor');
    threshold real := coalesce(min_probability, stored_from);
    wanted text[] := array(select distinct tagrel._name(tag) from unnest(all_of) tag);
    unwanted text[] := array(select distinct tagrel._name(tag) from unnest(none_of) tag);
    wanted_models integer[] := array(select model_id from tagrel._active_models where name = any (wanted));
    unwanted_models integer[] := array(select model_id from tagrel._active_models where name = any (unwanted));
begin
    if cardinality(wanted) = 0 then
        raise invalid_parameter_value using message = 'search needs at least one tag in all_of';
    elsif threshold < stored_from then
        raise invalid_parameter_value using
            message = format('min_probability %s is below the floor of %s, under which pairs are not stored',
                threshold, stored_from),
            hint = 'Lower the floor setting, or use "tagrel export scores".';
    end if;
    return query
    with judged as materialized (
        select j.image_id, j.name, m.model_id, j.relevant
        from tagrel._judged_pairs j left join tagrel._active_models m using (tag_id)
        where j.name = any (wanted || unwanted)
    ), pairs as (
        select s.image_id, s.score, s.probability from tagrel.scores s
        where s.model_id = any (wanted_models) and s.probability >= threshold
          and not exists (select from judged j where j.image_id = s.image_id and j.model_id = s.model_id)
        union all
        select j.image_id, s.score, 1 from judged j left join tagrel.scores s using (image_id, model_id)
        where j.relevant and j.name = any (wanted)
    ), ranked as (
        select image_id, avg(score)::real as score, exp(sum(ln(greatest(probability, 1e-6))))::real as probability
        from pairs group by image_id having count(*) = cardinality(wanted)
        order by 3 desc, 2 desc nulls last, 1
    ), page as (
        select i.id, i.key, r.score, r.probability
        from ranked r join tagrel.images i on i.id = r.image_id
        where (search.owner is null or i.owner = search.owner)
          and (key_prefix is null or starts_with(i.key, key_prefix))
          and not exists (select from judged j where j.image_id = i.id and j.relevant and j.name = any (unwanted))
          and not exists (
              select from tagrel.scores s
              where s.image_id = i.id and s.model_id = any (unwanted_models) and s.probability >= 0.5
                and not exists (select from judged j where j.image_id = s.image_id and j.model_id = s.model_id))
        order by r.probability desc, r.score desc nulls last, r.image_id limit max_rows offset skip_rows
    )
    select p.*, wanted <@ array(select u.name from tagrel._owner_tags u where u.image_key = p.key)
    from page p order by p.probability desc, p.score desc nulls last, p.id;
end $$;
comment on function tagrel.search is
    'Images that show every tag in all_of and probably none in none_of, by the product of their probabilities.';

create or replace function tagrel.allow_root(location text) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.roots (location) values (coalesce(nullif(rtrim(location, '/'), ''), location))
    on conflict do nothing;
$$;
comment on function tagrel.allow_root is 'Lets workers read images under a folder or an s3:// prefix.';

create or replace function tagrel.retry_failures(image_key text default null) returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    retried integer;
begin
    with again as (
        delete from tagrel.failed_jobs f using tagrel.job_kinds k
        where k.kind = f.kind and (image_key is null or (
            k.subject = 'image' and f.subject = (select id from tagrel.images where key = image_key)))
        returning f.kind, f.subject)
    insert into tagrel.jobs (kind, subject) select * from again;
    get diagnostics retried = row_count;
    perform pg_notify('tagrel', '');
    return retried;
end $$;
comment on function tagrel.retry_failures is 'Queues failed jobs again: those of one image, or all.';
