-- Adding and finding images.

create or replace function tagrel.add_image(
    key text, uri text default null, content bytea default null, tags text[] default null, owner text default null,
    item text default null
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
begin
    insert into tagrel.images (key, uri, content, owner, item)
    values (add_image.key, add_image.uri, add_image.content, add_image.owner, add_image.item)
    on conflict (key) do nothing;
    if not found then
        -- A new location replaces stored bytes, and new bytes a location.
        update tagrel.images set uri = add_image.uri, content = add_image.content
        where key = add_image.key and num_nonnulls(add_image.uri, add_image.content) > 0
          and (uri, content) is distinct from (add_image.uri, add_image.content);
        update tagrel.images set owner = coalesce(add_image.owner, owner), item = coalesce(add_image.item, item)
        where key = add_image.key
          and (owner, item) is distinct from (coalesce(add_image.owner, owner), coalesce(add_image.item, item));
    end if;
    insert into tagrel.user_tags (image_key, tag, position)
    select add_image.key, tag, place from unnest(add_image.tags) with ordinality given (tag, place) where tag ~ '\S'
    on conflict do nothing;
    return (select id from tagrel.images where key = add_image.key);
end $$;
comment on function tagrel.add_image is 'Adds or updates an image and adds its owner tags. Safe to repeat.';

-- Intersect the heads of the tags' rankings, from the index alone, and look closely at the best few of those images. Go
-- deeper or wider only while one that was not looked at could still beat the last row of the answer: a product of
-- probabilities is no greater than any of them. Every plan is forced to the indexes, so it can be made just once.
create or replace function tagrel.search(
    all_of text[], none_of text[] default null, min_probability float8 default null, owner text default null,
    key_prefix text default null, max_rows integer default 100, skip_rows integer default 0
) returns table (image_id bigint, image_key text, score real, probability real, user_tagged boolean)
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
#variable_conflict use_column
declare
    required text[] := array(select distinct tagrel._name(tag) from unnest(all_of) tag);
    excluded text[] := array(select distinct tagrel._name(tag) from unnest(none_of) tag);
    asked_floor real := (select floor from tagrel._settings);
    -- A floor that was lowered counts once the images have been scored down to it.
    stored_from real := greatest(
        asked_floor, (select max(floor) from tagrel._active_models m where m.name = any (required)));
    threshold real := coalesce(min_probability, stored_from);
    required_entries integer[] := array(
        select (select entry_id from tagrel._active_models m where m.name = sought) from unnest(required) sought);
    excluded_entries integer[] := array(
        select (select entry_id from tagrel._active_models m where m.name = sought) from unnest(excluded) sought);
    needed bigint := coalesce(max_rows, 2 ^ 40)::bigint + coalesce(skip_rows, 0);
    breadth bigint := needed + 1;
    depth bigint := greatest(breadth, case when cardinality(required) > 1 then 2000 end);
    judged bigint[];
    seen bigint[];
    deeper_at_most real;
    wider_at_most real;
    last real;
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
            hint = case when threshold >= asked_floor then 'The images are still being scored down to the new floor.'
                else 'Lower the floor setting, or use "tagrel export scores".' end;
    elsif exists (select from tagrel.tags where blocked and name = any (required)) then
        return;
    end if;
    judged := array(
        select i.id from tagrel.judgments j join tagrel.images i on i.key = j.image_key
        where j.relevant and j.name = any ((select tagrel._written_as(required || array(
            select unnest(descendants) from tagrel.relations where name = any (required))))::text[]));
    loop
        with best as (
            select head.image_id, exp(sum(ln(head.probability::float8)))::real as probability
            from unnest(required_entries) entry, lateral (
                select s.image_id, s.probability from tagrel.scores s
                where s.entry_id = entry and s.probability >= greatest(threshold, last)
                order by s.probability desc limit depth) head
            group by 1 having count(*) = cardinality(required) order by 2 desc limit breadth)
        select array(select image_id from best union select unnest(judged)),
            (select min(probability) from best having count(*) = breadth),
            (select max(beyond.probability) from unnest(required_entries) entry, lateral (
                select s.probability from tagrel.scores s
                where s.entry_id = entry and s.probability >= greatest(threshold, last)
                order by s.probability desc offset depth limit 1) beyond)
        into seen, wider_at_most, deeper_at_most;

        select array_agg(id), array_agg(score), array_agg(probability) into ids, scores, probabilities from (
            select i.id, fit.score, fit.probability from tagrel._images i, lateral (
                select avg(p.score)::real as score, exp(sum(ln(p.probability::float8)))::real as probability
                from unnest(required, required_entries) t (name, entry), tagrel._pair(i.id, i.key, t.name, t.entry) p
                where p.probability >= threshold having count(*) = cardinality(required)) fit
            where i.id = any (seen)
              and (search.owner is null or i.owner = search.owner)
              and (key_prefix is null or starts_with(i.key, key_prefix))
              and not exists (
                  select from unnest(excluded, excluded_entries) t (name, entry),
                      tagrel._pair(i.id, i.key, t.name, t.entry) p
                  where p.probability >= 0.5)
            order by fit.probability desc, fit.score desc nulls last, i.id limit needed) best;
        last := probabilities[least(needed, 2 ^ 30)];
        exit when needed = 0 or coalesce(greatest(wider_at_most, deeper_at_most), -1) < coalesce(last, 0);
        if wider_at_most >= coalesce(last, 0) then
            breadth := breadth * 4;
        end if;
        if deeper_at_most >= coalesce(last, 0) then
            depth := depth * 16;
        end if;
    end loop;
    return query
        select i.id, i.key, r.score, r.probability,
            required <@ array(select u.name from tagrel._owner_tags u where u.image_key = i.key)
        from unnest(ids, scores, probabilities) with ordinality r (id, score, probability, place)
        join tagrel.images i using (id) where place > coalesce(skip_rows, 0) order by place;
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
        delete from tagrel.failed_jobs where (kind, subject) in (
            select kind, subject from tagrel._failures where kind in (select kind from tagrel.job_kinds)
            and (image_key is null or image_id = (select id from tagrel.images where key = image_key)))
        returning kind, subject)
    insert into tagrel.jobs (kind, subject) select * from again;
    get diagnostics retried = row_count;
    perform tagrel._wake_dispatchers();
    return retried;
end $$;
comment on function tagrel.retry_failures is 'Queues failed jobs again: those of one image, or all.';
