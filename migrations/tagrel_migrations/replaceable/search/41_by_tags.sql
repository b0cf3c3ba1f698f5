-- Finding images by their tags. 30_answers.sql says which pairs a search finds. A caller who names a least probability
-- gets the pairs that reach it instead.
--
-- The functions in this file and the next are only called by those in 43_search.sql, and run under their settings.
-- Those hold every plan to the indexes, so that it can be made just once.

-- The type of a row of results.
create or replace view tagrel._found as
select null::bigint as image_id, null::text as image_key, null::real as score, null::real as probability,
    null::boolean as user_tagged, null::boolean as doubted, null::real as weight;

-- A name, and all that imply it, in every way that they are written.
create or replace function tagrel._names_under(name text) returns text[] language plpgsql stable as $$
begin
    return tagrel._written_as(array[$1] || (select descendants from tagrel.relations r where r.name = $1));
end $$;

create or replace function tagrel._written_on(name text) returns setof bigint language sql stable as $$
    select i.id from tagrel.user_tags u join tagrel.images i on i.key = u.image_key
    where u.name = any ((select tagrel._names_under($1))::text[])
$$;

create or replace function tagrel._scored_as_written(entry_id integer) returns setof bigint language sql stable as $$
    select image_id from tagrel.scores s where s.entry_id = $1 and vouched
    union all select image_id from tagrel.scores s where s.entry_id = $1 and doubted
$$;

-- The images that carry a tag, and whose scores do not know it.
--
-- Owner tags name their images by key, so comparing them with scores takes a look-up for each. The evidence has ids,
-- and each of its images that awaits no survey does carry the tag. So if there are as many of those among the scores as
-- there are owner tags, which the indexes alone can say, none is left over.
create or replace function tagrel._unscored(name text, entry_id integer) returns bigint[] language plpgsql stable as $$
declare
    names constant text[] := tagrel._names_under($1);
begin
    if (select count(*) from tagrel.user_tags u where u.name = any (names)) = (
        select count(*) from (
            select image_id from tagrel.evidence
            where tag_id = any (array(select id from tagrel.tags t where t.name = any (names))) and source = 'owner'
            intersect select * from tagrel._scored_as_written($2)) scored
        where (select true from tagrel.unsurveyed_images u where u.image_id = scored.image_id limit 1) is null)
    then
        return '{}';
    end if;
    return array(select * from tagrel._written_on($1) except select * from tagrel._scored_as_written($2));
end $$;

-- A yes to a page or a scene counts for its file too.
create or replace function tagrel._accepted_on(name text) returns setof bigint language sql stable as $$
    select unnest(array_remove(array[i.id, i.file_id], null))
    from tagrel.judgments j join tagrel.images i on i.key = j.image_key
    where j.relevant and j.name = any ((select tagrel._names_under($1))::text[])
$$;

-- What a word of a search stands for. One that is no tag, and that nobody wrote, is taken for the name of a file or
-- the id of an item. Failing those, it is taken for the one tag that is nearly spelled like it.
create or replace function tagrel._term(word text, out name text, out entry_id integer, out blocked boolean, out files bigint[])
language plpgsql stable as $$
declare
    meant text := tagrel._name(word);
    near text;
begin
    if not exists (select from tagrel.tags t where t.name = meant) then
        if not exists (select from tagrel.user_tags u where u.name = meant)
            and not exists (select from tagrel.judgments j where j.name = meant)
        then
            files := array(
                select i.id from tagrel.images i
                -- The word may have a dot of its own, and no extension.
                where hashtext(tagrel.file_stem(i.key)) = any (
                        array[hashtext(tagrel.file_stem(word)), hashtext(tagrel.file_stem(word || '.x'))])
                  and (tagrel.normalize_tag(tagrel.file_stem(i.key)) = tagrel.normalize_tag(word)
                    or right('/' || tagrel.normalize_tag(i.key), length(meant) + 1) = '/' || meant)
                union select * from tagrel._images_of_item(word));
        end if;
        near := case when files = '{}' then tagrel._nearly_spelled(word) end;
        if near is not null then
            meant := near;
            files := null;
        end if;
    end if;
    name := meant;
    entry_id := (select m.entry_id from tagrel._active_models m where m.name = meant);
    blocked := entry_id is null and exists (select from tagrel.tags t where t.name = meant and t.blocked);
end $$;

create or replace function tagrel._is_found(
    findable boolean, probability real, source text, user_tagged boolean, shown boolean, least_probability real,
    owners_only boolean
) returns boolean language sql immutable
return coalesce(probability >= least_probability, findable and least_probability is null)
    and (not owners_only or source = 'owner' or (user_tagged and shown));

-- The logarithm of a pair's weight in the order of a search. An owner's word that stands is all but certain there, so
-- those images come before any that rest on a model. Many of their probabilities round to 1, and the score tells them
-- apart. A pair that its model has yet to score comes last.
create or replace function tagrel._weight(probability real, score real, vouched boolean, owners_first boolean)
returns float8 language sql immutable
return case when owners_first and vouched then 1e-3 * (probability - 1) - 1e-12 / (1 + greatest(score, 0))
    else ln(greatest(probability, 1e-30)) - case when owners_first then 1e-3::float8 else 0 end end;

-- The best `depth` rows of each of the indexes that hold an entry's scores. Doubted pairs are given however improbable
-- they are, because a doubt may not count.
create or replace function tagrel._heads(
    entry_id integer, lowest real, owners_first boolean, owners_only boolean, depth bigint
) returns table (part text, image_id bigint, weight float8) language sql stable as $$
    (select 'vouched', image_id, tagrel._weight(probability, score, true, owners_first) from tagrel.scores s
     where s.entry_id = $1 and vouched and probability >= case when owners_first then 0 else lowest end
     order by probability desc, score desc limit depth)
    union all
    -- The improbable pairs are in no order, and are read only if the probable ones run out.
    (select 'others', image_id, tagrel._weight(probability, 0, false, owners_first) from (
        (select image_id, probability from tagrel.scores s
         where s.entry_id = $1 and not vouched and probability >= tagrel._likely() and probability >= lowest
         order by probability desc limit depth)
        union all
        (select image_id, probability from tagrel.scores s
         where s.entry_id = $1 and not vouched and probability < tagrel._likely() and probability >= lowest
           and lowest < tagrel._likely()
         order by probability desc limit depth)) falling
     where not owners_only limit depth)
    union all
    (select 'doubted', image_id, tagrel._weight(probability, 0, false, owners_first) from tagrel.scores s
     where s.entry_id = $1 and doubted and (probability < lowest or owners_only) order by probability desc limit depth)
$$;

-- No pair that rests on a model is found below this. The papers' selectors may choose a tag however improbable it is.
create or replace function tagrel._lowest_found(least_probability real) returns real language plpgsql stable as $$
begin
    return coalesce(least_probability, (
        select 0 from tagrel._release_in_force where selection ->> 'selector' <> 'expected-f'), tagrel._likely());
end $$;

-- Those of some images that a search for one tag finds, each with the rest of its file. Null stands for all images.
create or replace function tagrel._showing(
    name text, entry_id integer, least_probability real, owners_only boolean, image_ids bigint[]
) returns bigint[] language plpgsql stable as $$
declare
    lowest constant real := tagrel._lowest_found(least_probability);
    candidates bigint[] := coalesce(image_ids, array(
        select image_id from tagrel._heads($2, lowest, false, $4, null)
        union select * from tagrel._written_on($1) union select * from tagrel._accepted_on($1)));
    showing bigint[];
begin
    candidates := candidates || array(select distinct relative_id from tagrel._relatives where id = any (image_ids));
    showing := tagrel._whole_files(array(
        select p.image_id from tagrel._people p, tagrel._pair(p, $1, $2) a
        where p.image_id = any (candidates)
          and tagrel._is_found(findable, probability, source, user_tagged, shown, least_probability, owners_only)));
    return case when image_ids is null then showing else array(select unnest(showing) intersect select unnest(image_ids)) end;
end $$;

-- How an image fits some tags. There is no row unless it is found for each of the first `required`, and for no other.
create or replace function tagrel._fit(
    p tagrel._people, names text[], entry_ids integer[], required integer, least_probability real, owners_only boolean
) returns table (weight real, score real, probability real, user_tagged boolean, doubted boolean)
language sql stable as $$
    -- A tag that has no model takes its owner's word.
    select coalesce(sum(case when verdict or entry is null then 0
            else tagrel._weight(stored, score, vouched, least_probability is null) end), 0)::real,
        avg(score)::real,
        case when count(*) = nullif(count(probability), 0)
            then exp(greatest(sum(ln(greatest(probability, 1e-30))), ln(1e-30)))::real end,
        bool_and(user_tagged), bool_or(doubted)
    from unnest(names, entry_ids) with ordinality t (name, entry, place), tagrel._pair(p, t.name, t.entry)
    where case when place > required then findable
        else tagrel._is_found(findable, probability, source, user_tagged, shown, least_probability, owners_only) end
    having count(*) = required and coalesce(max(place), 0) = required
$$;

-- The images that pass the filters which are not tags. Null stands for all, and for more than `at_most`.
create or replace function tagrel._passing(among text[], owner text, key_prefix text, at_most integer)
returns bigint[] language plpgsql stable set enable_seqscan = on as $$
declare
    image_ids bigint[];
begin
    execute 'select array(select id from tagrel.images where ' || concat_ws(' and ',
        case when among is not null then 'key = any ($1)' end,
        case when owner is not null then 'hashtext(owner) = hashtext($2) and owner = $2' end,
        case when key_prefix is not null then 'starts_with(key, $3)' end) || ' limit $4 + 1)'
    into image_ids using among, owner, key_prefix, at_most;
    return case when cardinality(image_ids) > at_most then null else image_ids end;
end $$;

-- The best images by the product of their tags' weights, or with no tag the newest. `candidates` are the images to
-- choose from, if they are known to be few.
--
-- Otherwise, intersect the heads of the tags' rankings, from the indexes alone, and look closely at the best few of
-- those images. Go deeper or wider only while one that was not looked at could still beat the last row of the answer: a
-- product of weights is no greater than any of them. A written pair is stored however improbable it is, so the
-- rankings hold it, once it is scored.
create or replace function tagrel._best_by_tags(
    required text[], required_entries integer[], least_probability real, owners_only boolean,
    excluded text[], excluded_entries integer[], candidates bigint[], left_out bigint[],
    among text[], owner text, key_prefix text, needed bigint
) returns setof tagrel._found language plpgsql stable as $$
#variable_conflict use_column
declare
    owners_first constant boolean := least_probability is null;
    lowest constant real := tagrel._lowest_found(least_probability);
    names constant text[] := required || excluded;
    entry_ids constant integer[] := required_entries || excluded_entries;
    -- An excluded tag is likely to take some of the best away, and a second look costs more than a wider first one.
    breadth bigint := needed + 1 + cardinality(left_out) + case when excluded <> '{}' then needed / 2 else 0 end;
    depth bigint := greatest(breadth, case when cardinality(required) > 1 then 2000 end);
    has_files constant boolean := exists (select from tagrel.images where file_id is not null);
    accepted bigint[] := array(select id from unnest(required) name, tagrel._accepted_on(name) id);
    given constant bigint[] := candidates;
    seen bigint[];
    deeper_at_most real;
    wider_at_most real;
    last real := '-infinity';  -- the weight of the last row, once the page is full
    page tagrel._found[];
begin
    if candidates is null and array_position(required_entries, null) is not null then
        candidates := accepted || array(
            select * from tagrel._written_on(required[array_position(required_entries, null)]) where owners_first);
    end if;
    loop
        if candidates is not null then
            -- A page that has the words of a search is also found by the tags of its file.
            select candidates || array(select distinct relative_id from tagrel._relatives
                where id = any (candidates) and not is_part), null, null
            into seen, wider_at_most, deeper_at_most;
        elsif cardinality(required) = 0 then
            seen := array(
                select id from tagrel.images where file_id is null or among is not null order by id desc limit breadth);
            wider_at_most := case when cardinality(seen) = breadth then -1 end;
        else
            with heads as materialized (
                select entry, head.* from unnest(required_entries) entry, tagrel._heads(
                    entry, greatest(lowest, exp(greatest(last, -60)) - 1e-6)::real, owners_first, owners_only, depth
                ) head),
            best as (
                select image_id, sum(weight)::real as weight from heads
                group by 1 having count(*) = cardinality(required) order by 2 desc limit breadth)
            select array(select image_id from best) || accepted,
                (select min(weight) from best having count(*) = breadth),
                (select min(weight) from heads group by entry, part having count(*) = depth order by 1 desc limit 1)
            into seen, wider_at_most, deeper_at_most;
        end if;

        page := array(
          with fitting as (
            select coalesce(p.file_id, p.image_id) as whole, p.file_id, p.image_id, p.image_key, fit.*
            from tagrel._people p, tagrel._fit(p, names, entry_ids, cardinality(required), least_probability, owners_only) fit
            where p.image_id = any (seen) and p.image_id not in (select unnest(left_out))
              and (among is null or p.image_key in (select unnest(among)))
              and (_best_by_tags.owner is null or p.owner = _best_by_tags.owner)
              and (key_prefix is null or starts_with(p.image_key, key_prefix))),
          ranked as materialized (
            select * from (
                select distinct on (whole) * from fitting
                order by whole, weight desc, file_id is not null, score desc nulls last, image_id
            ) best
            order by weight desc, score desc nulls last, case when cardinality(required) = 0 then -whole else whole end)
          select row(image_id, image_key, score, probability, user_tagged, doubted, weight)::tagrel._found from ranked
          where not (has_files and excluded <> '{}' and tagrel._is_file_found(whole, excluded, excluded_entries))
          limit needed);

        last := coalesce((page[least(needed, 2 ^ 30)]).weight, '-infinity');
        if wider_at_most >= last or deeper_at_most >= last then
            breadth := breadth * case when wider_at_most >= last then 4 else 1 end;
            depth := depth * case when deeper_at_most >= last then 16 else 1 end;
        else
            exit when candidates is not null or not owners_first or last > tagrel._weight(null, null, false, false)::real;
            -- There is room for the images that carry a tag, and whose scores do not know it yet.
            candidates := array(
                select unnest(tagrel._unscored(name, entry)) from unnest(required, required_entries) t (name, entry));
            exit when cardinality(candidates) = 0;
            candidates := candidates || array(select image_id from unnest(page));
        end if;
    end loop;
    if not has_files then
        return query select * from unnest(page);
        return;
    end if;
    return query
        select coalesce(part.image_id, f.image_id), coalesce(part.image_key, f.image_key), f.score, f.probability,
            f.user_tagged, f.doubted, f.weight
        from unnest(page) with ordinality f left join lateral (
            select * from tagrel._best_part(
                f.image_id, required, required_entries, case when f.image_id <> all (given) then given end)
            where (select true from tagrel.images where file_id = f.image_id limit 1) offset 0) part on true
        order by ordinality;
end $$;
