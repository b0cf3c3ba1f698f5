-- Finding images by their tags. An image shows a tag when a person judged so. Without a judgment it does when its owner
-- wrote the tag, or its probability is high enough. A caller who names a least probability leaves the owner out of it.
--
-- The functions in this file and the next are only called by those in 43_search.sql, and run under their settings.
-- Those hold every plan to the indexes, so that it can be made just once.

-- A name, and all that imply it, in every way that they are written.
create or replace function tagrel._names_under(name text) returns text[] language plpgsql stable as $$
begin
    return tagrel._written_as(array[$1] || (select descendants from tagrel.relations r where r.name = $1));
end $$;

create or replace function tagrel._written_on(name text) returns setof bigint language sql stable as $$
    select i.id from tagrel.user_tags u join tagrel.images i on i.key = u.image_key
    where u.name = any ((select tagrel._names_under($1))::text[])
$$;

create or replace function tagrel._accepted_on(name text) returns setof bigint language sql stable as $$
    select i.id from tagrel.judgments j join tagrel.images i on i.key = j.image_key
    where j.relevant and j.name = any ((select tagrel._names_under($1))::text[])
$$;

-- What a word of a search stands for. One that is no tag, and that nobody wrote, is taken for the name of a file.
create or replace function tagrel._terms(words text[])
returns table (name text, entry_id integer, blocked boolean, files bigint[]) language sql stable as $$
    select distinct meant.name, (select m.entry_id from tagrel._active_models m where m.name = meant.name),
        coalesce(t.blocked, false),
        case when t.id is null
            and not exists (select from tagrel.user_tags u where u.name = meant.name)
            and not exists (select from tagrel.judgments j where j.name = meant.name)
        then array(
            select i.id from tagrel.images i
            -- The word may have a dot of its own, and no extension.
            where hashtext(tagrel.file_stem(i.key)) = any (
                    array[hashtext(tagrel.file_stem(word)), hashtext(tagrel.file_stem(word || '.x'))])
              and (tagrel.file_stem(i.key) = tagrel.normalize_tag(word)
                or right('/' || tagrel.normalize_tag(i.key), length(meant.name) + 1) = '/' || meant.name))
        end
    from unnest(words) word
    cross join lateral (select tagrel._name(word) offset 0) meant (name)
    left join tagrel.tags t on t.name = meant.name
$$;

-- Those of some images that show a tag. Null stands for all images.
create or replace function tagrel._showing(
    name text, entry_id integer, threshold real, owners_count boolean, image_ids bigint[]
) returns bigint[] language plpgsql stable as $$
declare
    candidates bigint[] := coalesce(image_ids, array(
        select s.image_id from tagrel.scores s where s.entry_id = $2 and s.probability >= threshold
        union select * from tagrel._written_on($1) where owners_count
        union select * from tagrel._accepted_on($1)));
begin
    return array(
        select i.id from tagrel.images i, tagrel._pair(i.id, i.key, $1, $2) p
        where i.id = any (candidates)
          and coalesce(p.verdict, p.probability >= threshold or (owners_count and p.written)));
end $$;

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

-- The best images by the product of their tags' probabilities, or with no tag the newest. `candidates` are the images
-- to choose from, if they are known to be few.
--
-- Otherwise, intersect the heads of the tags' rankings, from the index alone, and look closely at the best few of those
-- images. Go deeper or wider only while one that was not looked at could still beat the last row of the answer: a
-- product of probabilities is no greater than any of them. A written pair is stored however improbable it is, so the
-- rankings hold it, once it is scored.
create or replace function tagrel._best_by_tags(
    required text[], required_entries integer[], threshold real, owners_count boolean,
    excluded text[], excluded_entries integer[], candidates bigint[], left_out bigint[],
    among text[], owner text, key_prefix text, needed bigint, out ids bigint[], out scores real[]
) language plpgsql stable as $$
#variable_conflict use_column
declare
    unscored constant real := 1e-30;  -- ranks a pair that its model has yet to score, and keeps logarithms finite
    lowest real := case when owners_count then 0 else threshold end;
    breadth bigint := needed + 1 + cardinality(left_out);
    depth bigint := greatest(breadth, case when cardinality(required) > 1 then 2000 end);
    accepted bigint[];
    seen bigint[];
    deeper_at_most real;
    wider_at_most real;
    last real;
    products real[];
begin
    accepted := array(select id from unnest(required) name, tagrel._accepted_on(name) id);
    if candidates is null and array_position(required_entries, null) is not null then
        candidates := accepted || array(
            select * from tagrel._written_on(required[array_position(required_entries, null)]) where owners_count);
    end if;
    loop
        if candidates is not null then
            select candidates, null, null into seen, wider_at_most, deeper_at_most;
        elsif cardinality(required) = 0 then
            seen := array(select id from tagrel.images order by id desc limit breadth);
            wider_at_most := case when cardinality(seen) = breadth then 0 end;
        else
            with best as (
                select head.image_id,
                    exp(greatest(sum(ln(greatest(head.probability, unscored))), ln(unscored)))::real as product
                from unnest(required_entries) entry, lateral (
                    select s.image_id, s.probability from tagrel.scores s
                    where s.entry_id = entry and s.probability >= greatest(lowest, nullif(last, unscored))
                    order by s.probability desc limit depth) head
                group by 1 having count(*) = cardinality(required) order by 2 desc limit breadth)
            select array(select image_id from best) || accepted,
                (select min(product) from best having count(*) = breadth),
                (select max(greatest(beyond.probability, unscored)) from unnest(required_entries) entry, lateral (
                    select s.probability from tagrel.scores s
                    where s.entry_id = entry and s.probability >= greatest(lowest, nullif(last, unscored))
                    order by s.probability desc offset depth limit 1) beyond)
            into seen, wider_at_most, deeper_at_most;
        end if;

        select array_agg(id), array_agg(score), array_agg(product) into ids, scores, products from (
            select i.id, fit.score, fit.product from tagrel._images i, lateral (
                -- A tag that has no model takes its owner's word.
                select avg(p.score)::real as score, exp(greatest(ln(unscored), coalesce(sum(ln(greatest(
                    coalesce(p.verdict::integer, p.probability, (t.entry is null)::integer), unscored))), 0)))::real
                    as product
                from unnest(required, required_entries) t (name, entry), tagrel._pair(i.id, i.key, t.name, t.entry) p
                where coalesce(p.verdict, p.probability >= threshold or (owners_count and p.written))
                having count(*) = cardinality(required)) fit
            where i.id = any (seen) and i.id not in (select unnest(left_out))
              and (among is null or i.key in (select unnest(among)))
              and (_best_by_tags.owner is null or i.owner = _best_by_tags.owner)
              and (key_prefix is null or starts_with(i.key, key_prefix))
              and not exists (
                  select from unnest(excluded, excluded_entries) t (name, entry),
                      tagrel._pair(i.id, i.key, t.name, t.entry) p
                  where coalesce(p.verdict, p.probability >= 0.5 or p.written))
            order by fit.product desc, fit.score desc nulls last,
                case when cardinality(required) = 0 then -i.id else i.id end
            limit needed) best;
        last := products[least(needed, 2 ^ 30)];

        if wider_at_most >= coalesce(last, 0) or deeper_at_most >= coalesce(last, 0) then
            breadth := breadth * case when wider_at_most >= coalesce(last, 0) then 4 else 1 end;
            depth := depth * case when deeper_at_most >= coalesce(last, 0) then 16 else 1 end;
        else
            exit when candidates is not null or not owners_count or last > unscored;
            -- There is room for the images that carry a tag and have no score for it.
            candidates := array(
                select id from unnest(required, required_entries) t (name, entry), tagrel._written_on(t.name) id
                where (select true from tagrel.scores s where s.image_id = id and s.entry_id = t.entry) is null);
            exit when cardinality(candidates) = 0;
            candidates := candidates || ids;
        end if;
    end loop;
end $$;
