-- A search gives a file once, at its best page or scene. It finds a file when it finds the file's row or any part's.

-- The part that fits some tags best, of `only_ids` if they are given. Without those, there is no row if no model or
-- person has told the parts apart.
create or replace function tagrel._best_part(file_id bigint, names text[], entry_ids integer[], only_ids bigint[])
returns table (image_id bigint, image_key text) language plpgsql stable as $$
begin
    return query
        select p.image_id, p.image_key
        from tagrel._people p, unnest(names, entry_ids) t (name, entry), tagrel._pair(p, t.name, t.entry) a
        where p.image_id = any (array(select id from tagrel.images part where part.file_id = $1))
          and (only_ids is null or p.image_id in (select unnest(only_ids)))
        group by 1, 2 having only_ids is not null or bool_or(a.findable or a.probability > 0)
        order by count(*) filter (where a.findable) desc,
            sum(ln(greatest(coalesce(a.probability, a.findable::integer), 1e-30))) desc, sum(a.score) desc nulls last, 1
        limit 1;
end $$;

-- Whether a search for one of these tags finds a file.
create or replace function tagrel._is_file_found(file_id bigint, names text[], entry_ids integer[])
returns boolean language plpgsql stable as $$
declare
    members constant bigint[] := tagrel._whole_files(array[file_id]);
begin
    return cardinality(members) > 1 and exists (
        select from tagrel._people p, unnest(names, entry_ids) t (name, entry), tagrel._pair(p, t.name, t.entry) a
        where p.image_id = any (members) and a.findable);
end $$;

-- The places, in a ranking, of the first image of each file.
create or replace function tagrel._first_of_each_file(image_ids bigint[]) returns setof integer
language sql stable as $$
    select min(place)::integer from unnest(image_ids) with ordinality ranked (id, place)
    group by coalesce((select file_id from tagrel.images i where i.id = ranked.id), id) order by 1
$$;

-- As _nearest, with one image of each file. While some files crowd the others out, it looks again without them.
create or replace function tagrel._nearest_files(
    set_id integer, direction float8[], is_text boolean, needed bigint, only_ids bigint[], left_out bigint[],
    detail bit varying[], whole_share float8, out ids bigint[], out scores real[]
) language plpgsql stable as $$
declare
    asked bigint := needed;
    nearest record;
begin
    if only_ids is not null then
        only_ids := only_ids || array(select id from tagrel.images where file_id = any (only_ids));
    end if;
    loop
        select * into nearest
        from tagrel._nearest(set_id, direction, is_text, asked, only_ids, left_out, detail, whole_share);
        select ids || array_agg(nearest.ids[place]), scores || array_agg(nearest.scores[place]) into ids, scores from (
            select * from tagrel._first_of_each_file(nearest.ids) limit needed - coalesce(cardinality(ids), 0)) firsts (place);
        exit when coalesce(cardinality(nearest.ids), 0) < asked or cardinality(ids) = needed;
        left_out := left_out || tagrel._whole_files(nearest.ids);
        asked := 4 * asked;
    end loop;
end $$;
