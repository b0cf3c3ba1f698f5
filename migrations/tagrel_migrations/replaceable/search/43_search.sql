-- The one search. The command line, the API and the pages all call it.

-- A tag's probabilities are stored from here up. A floor that was lowered counts once the images are scored down to it.
create or replace function tagrel._check_floor(names text[], min_probability float8) returns void
language plpgsql stable as $$
declare
    asked_floor real := (select floor from tagrel._settings);
    stored_from real := greatest(asked_floor, (select max(floor) from tagrel._active_models where name = any (names)));
begin
    if min_probability::real < stored_from then
        raise invalid_parameter_value using
            message = format('min_probability %s is below the floor of %s, under which pairs are not stored',
                min_probability, stored_from),
            hint = case when min_probability::real >= asked_floor
                then 'The images are still being scored down to the new floor.'
                else 'Lower the floor setting, or use "tagrel export scores".' end;
    end if;
end $$;

create or replace function tagrel.search(
    all_of text[] default null, none_of text[] default null, min_probability float8 default null,
    owner text default null, key_prefix text default null, max_rows integer default 100, skip_rows integer default 0,
    among text[] default null, except_keys text[] default null, phrase text default null, like_image text default null,
    phrase_vector real[] default null, like_vector real[] default null, owners_only boolean default false,
    words text default null, matching text[] default null, like_box real[] default null,
    window_weights real[] default null
) returns table (
    image_id bigint, image_key text, score real, probability real, user_tagged boolean, doubted boolean, line text,
    box real[])
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set jit = off set plan_cache_mode = force_generic_plan
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
#variable_conflict use_column
declare
    few constant integer := 2000;  -- images, which cost less to look at one by one than to find in a ranking
    by_phrase constant boolean := num_nonnulls(phrase, phrase_vector) > 0;
    by_likeness constant boolean := num_nonnulls(like_image, like_vector) > 0;
    by_words constant boolean := words is not null;
    sought tsquery;
    is_filtered constant boolean := num_nonnulls(among, owner, key_prefix, nullif(matching, '{}')) > 0;
    least_probability constant real := min_probability;
    only_owners constant boolean := owners_only is true;
    needed constant bigint := coalesce(max_rows, 2 ^ 40)::bigint + coalesce(skip_rows, 0);
    required text[] := '{}';
    required_entries integer[] := '{}';
    excluded text[] := '{}';
    excluded_entries integer[] := '{}';
    word text;
    term record;
    candidates bigint[];  -- null for all images
    left_out bigint[] := '{}';
    set_id integer;
    direction float8[];
    whole_share float8;
    detail bit varying[];  -- see 47_details.sql
    ids bigint[];
    scores real[];
begin
    if not (by_phrase or by_likeness or by_words or is_filtered or coalesce(cardinality(all_of || none_of), 0) > 0) then
        raise invalid_parameter_value using
            message = 'search needs at least one tag in all_of, or a phrase, words, an image or a filter';
    elsif cardinality(all_of || none_of) > 1000 then
        raise program_limit_exceeded using message = 'search takes 1,000 tags at most';
    elsif max_rows < 0 or skip_rows < 0 then
        raise invalid_parameter_value using message = 'max_rows and skip_rows cannot be negative';
    elsif num_nonnulls(phrase, phrase_vector) = 2 or num_nonnulls(like_image, like_vector) = 2 then
        raise invalid_parameter_value using message = 'give a phrase or an image, or its vector, and not both';
    elsif like_box is not null and like_image is null then
        raise invalid_parameter_value using message = 'like_box is a part of like_image, so give that too';
    elsif window_weights is not null and num_nonnulls(phrase_vector, like_vector) = 0 then
        raise invalid_parameter_value using message = 'window_weights go with phrase_vector or like_vector';
    end if;

    if num_nonnulls(except_keys, like_image) > 0 then
        left_out := array(select id from tagrel.images where key = any (except_keys || like_image));
    end if;
    if cardinality(matching) > 0 then
        among := array(
            select key from tagrel.catalogue_images(matching) key where among is null or key in (select unnest(among)));
    end if;
    if among is not null then  -- a file stands for its pages and scenes too
        among := among || array(select relative_key from tagrel._relatives where key = any (among) and is_part);
    end if;
    if is_filtered then
        candidates := tagrel._passing(
            among, owner, key_prefix, case when not (by_phrase or by_likeness or by_words) then few end);
    end if;
    if cardinality(all_of) > 0 then
        foreach word in array all_of loop
            term := tagrel._term(word);
            if term.blocked then
                return;
            elsif term.files is not null then
                ids := term.files || array(select id from tagrel.images where file_id = any (term.files));
                candidates := array(select unnest(coalesce(candidates, ids)) intersect select unnest(ids));
            elsif array_position(required, term.name) is null then
                required := required || term.name;
                required_entries := required_entries || term.entry_id;
            end if;
        end loop;
        if min_probability is not null then
            perform tagrel._check_floor(required, min_probability);
        end if;
    end if;
    if by_words then
        sought := tagrel._sought_words(words);
        candidates := tagrel._holding(sought, candidates);
    end if;
    if cardinality(none_of) > 0 then
        foreach word in array none_of loop
            term := tagrel._term(word);
            if term.files is not null then
                left_out := left_out || term.files;
            else
                excluded := excluded || term.name;
                excluded_entries := excluded_entries || term.entry_id;
            end if;
        end loop;
    end if;

    if left_out <> '{}' then
        left_out := tagrel._whole_files(left_out);
    end if;

    if needed = 0 then
        return;
    elsif by_phrase or by_likeness then
        select * into set_id, direction, detail, whole_share
        from tagrel._sought(phrase, like_image, phrase_vector, like_vector, like_box, window_weights);
        for term in select * from unnest(required, required_entries) t (name, entry_id) loop
            candidates := tagrel._showing(term.name, term.entry_id, least_probability, only_owners, candidates);
        end loop;
        for term in select * from unnest(excluded, excluded_entries) t (name, entry_id) loop
            left_out := left_out || tagrel._showing(term.name, term.entry_id, null, false, candidates);
        end loop;
        select * into ids, scores
        from tagrel._nearest_files(set_id, direction, by_phrase, needed, candidates, left_out,
            detail, whole_share);
        return query
            select i.id, i.key, r.score, fit.probability, fit.user_tagged, fit.doubted,
                tagrel._matching_line(i.id, sought),
                (select box from tagrel._best_windows(set_id, detail, array[i.id]) where detail is not null)
            from unnest(ids, scores) with ordinality r (id, score, place) join tagrel._images i using (id), lateral (
                select fit.* from unnest(array[i.file_id, i.id]) speaking (image_id)
                join tagrel._people p using (image_id),
                    tagrel._fit(p, required, required_entries, cardinality(required), least_probability, only_owners) fit
                limit 1) fit
            where place > coalesce(skip_rows, 0) order by place;
        return;
    elsif by_words and cardinality(required) = 0 then
        for term in select * from unnest(excluded, excluded_entries) t (name, entry_id) loop
            left_out := left_out || tagrel._whole_files(
                tagrel._showing(term.name, term.entry_id, null, false, tagrel._whole_files(candidates)));
        end loop;
        return query
            select image_id, image_key, score, null::real, null::boolean, null::boolean,
                tagrel._matching_line(image_id, sought), null::real[]
            from tagrel._best_by_words(sought, candidates, left_out, max_rows, skip_rows);
        return;
    end if;

    return query
        select image_id, image_key, score, probability, user_tagged, doubted, tagrel._matching_line(image_id, sought),
            null::real[]
        from tagrel._best_by_tags(
            required, required_entries, least_probability, only_owners, excluded, excluded_entries, candidates, left_out,
            among, owner, key_prefix, needed)
        offset skip_rows;
end $$;
comment on function tagrel.search is
    'Images that show every tag in all_of and none in none_of, best first by tags, a phrase, likeness or words. '
    'A ranking by phrase or likeness may miss an image, though its scores are exact.';

create or replace function tagrel.similar_images(image_key text, max_rows integer default 100, among text[] default null)
returns table (image_key text, score real) language sql stable as $$
    select image_key, score from tagrel.search(like_image => $1, max_rows => $2, among => $3) where $1 is not null
$$;
comment on function tagrel.similar_images is
    'The images most like this one, best first. It may miss one. The score is the exact cosine.';

create or replace function tagrel.search_text(phrase text, max_rows integer default 100, among text[] default null)
returns table (image_key text, score real) language sql stable as $$
    select image_key, score from tagrel.search(phrase => $1, max_rows => $2, among => $3) where $1 is not null
$$;
comment on function tagrel.search_text is
    'The images that fit a phrase, best first. It may miss one. Call read_text for a new phrase.';

-- Each count is how many of the images a search for that tag finds, with the same two choices. A file counts once.
create or replace function tagrel._facets(image_keys text[], least_probability real, owners_only boolean)
returns table (field text, tag text, images bigint)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
begin
    return query
        with pairs as not materialized (
            select * from (
                select distinct coalesce(file_id, id), unnest(array_remove(array[file_id, id], null))
                from tagrel.images where key = any (image_keys)
            ) speaking (whole, image_id) join tagrel._answers using (image_id))
        select field, min(tag), count(distinct whole)
        from (
            -- Only a plain condition on `findable` spares the unlikely pairs.
            select * from pairs where least_probability is null and findable
            union all select * from pairs where least_probability is not null) possible
        where tagrel._is_found(findable, probability, source, user_tagged, shown, least_probability, owners_only)
        group by field, name order by 3 desc, 2;
end $$;

create or replace function tagrel.facets(image_keys text[]) returns table (field text, tag text, images bigint)
language sql stable as $$
    select * from tagrel._facets(image_keys, null, false)
$$;
comment on function tagrel.facets is 'How many of these images show each tag, with the tag''s field. Commonest first.';

-- Keeps a page's keys or a query's picture for a day. The id is a digest, so the same search again writes nothing.
create or replace function tagrel._bookmark(earlier uuid, image_keys text[], picture real[], sources json)
returns uuid
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    digest constant uuid := encode(substr(sha256(convert_to(row($1, $2, $3, $4)::text, 'UTF8')), 1, 16), 'hex');
begin
    if not exists (select from tagrel.bookmarks where id = digest and used_at > now() - interval '1 hour') then
        insert into tagrel.bookmarks (id, earlier, image_keys, picture, sources) values (digest, $1, $2, $3, $4)
        on conflict (id) do update set used_at = now();
        delete from tagrel.bookmarks where id = any (array(
            select id from tagrel.bookmarks where used_at < now() - interval '25 hours'
            order by used_at limit 100 for update skip locked));
    end if;
    return digest;
end $$;
