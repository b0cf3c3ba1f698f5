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

-- One image's score and probability for a tag. A judgment outranks the model.
create or replace function tagrel._pair(image_id bigint, image_key text, name text, model_id integer)
returns table (score real, probability real) language sql stable as $$
    select s.score, coalesce(
        (select j.relevant::integer from tagrel._all_judgments j where j.image_key = $2 and j.name = $3
         order by j.id desc limit 1),
        s.probability, 0)
    from (select) always left join tagrel.scores s on s.image_id = $1 and s.model_id = $4
$$;

-- Fagin's threshold algorithm: look at the head of each tag's ranking, and go deeper only while an image that was not
-- seen could still beat the last row of the answer. So the cost follows the answer, not the collection.
create or replace function tagrel.search(
    all_of text[], none_of text[] default null, min_probability float8 default null, owner text default null,
    key_prefix text default null, max_rows integer default 100, skip_rows integer default 0
) returns table (image_id bigint, image_key text, score real, probability real, user_tagged boolean)
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_custom_plan as $$
#variable_conflict use_column
declare
    stored_from real := (select value::real from tagrel.settings where name = 'floor');
    threshold real := coalesce(min_probability, stored_from);
    required text[] := array(select distinct tagrel._name(tag) from unnest(all_of) tag);
    excluded text[] := array(select distinct tagrel._name(tag) from unnest(none_of) tag);
    required_models integer[] := array(
        select (select model_id from tagrel._active_models m where m.name = sought) from unnest(required) sought);
    excluded_models integer[] := array(
        select (select model_id from tagrel._active_models m where m.name = sought) from unnest(excluded) sought);
    needed bigint := coalesce(max_rows, 2 ^ 40)::bigint + skip_rows;
    depth bigint := needed + 1;
    judged bigint[];
    seen bigint[];
    unseen_at_most real;
    ids bigint[];
    scores real[];
    probabilities real[];
begin
    if cardinality(required) = 0 then
        raise invalid_parameter_value using message = 'search needs at least one tag in all_of';
    elsif threshold < stored_from then
        raise invalid_parameter_value using
            message = format('min_probability %s is below the floor of %s, under which pairs are not stored',
                threshold, stored_from),
            hint = 'Lower the floor setting, or use "tagrel export scores".';
    elsif exists (select from tagrel.tags where blocked and name = any (required)) then
        return;
    end if;
    judged := array(
        select i.id from tagrel.judgments j join tagrel.images i on i.key = j.image_key
        where j.relevant and j.name = any (
            required || array(select name from tagrel.tags where alias_of = any (required))));
    loop
        with heads as (
            select model, head.* from unnest(required_models) model, lateral (
                select s.image_id, s.probability from tagrel.scores s
                where s.model_id = model and s.probability >= threshold order by s.probability desc limit depth) head
        ), ends as (select min(probability) as probability from heads group by model having count(*) = depth)
        -- Once one ranking is exhausted, every image that has all the tags has been seen.
        select array(
                select s.image_id from tagrel.scores s
                where s.image_id = any (array(select distinct image_id from heads))
                  and s.model_id = any (required_models) and s.probability >= threshold
                group by s.image_id having count(*) = cardinality(required)
                union select unnest(judged)),
            (select exp(sum(ln(probability::float8))) from ends having count(*) = cardinality(required))
        into seen, unseen_at_most;

        select array_agg(id), array_agg(score), array_agg(probability) into ids, scores, probabilities from (
            select i.id, fit.score, fit.probability from tagrel.images i, lateral (
                select avg(p.score)::real as score, exp(sum(ln(p.probability::float8)))::real as probability
                from unnest(required, required_models) t (name, model), tagrel._pair(i.id, i.key, t.name, t.model) p
                where p.probability >= threshold having count(*) = cardinality(required)) fit
            where i.id = any (seen)
              and (search.owner is null or i.owner = search.owner)
              and (key_prefix is null or starts_with(i.key, key_prefix))
              and not exists (
                  select from unnest(excluded, excluded_models) t (name, model),
                      tagrel._pair(i.id, i.key, t.name, t.model) p
                  where p.probability >= 0.5)
            order by fit.probability desc, fit.score desc nulls last, i.id limit needed) best;
        exit when unseen_at_most is null or needed = 0 or probabilities[needed] > unseen_at_most;
        depth := depth * 4;
    end loop;
    return query
        select i.id, i.key, r.score, r.probability,
            required <@ array(select u.name from tagrel._owner_tags u where u.image_key = i.key)
        from unnest(ids, scores, probabilities) with ordinality r (id, score, probability, place)
        join tagrel.images i using (id) where place > skip_rows order by place;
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
