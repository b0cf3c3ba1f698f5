-- Searching by a detail, in a feature set that has windows. A detail is a weight for each of a window's signs.
-- An image's score mixes two cosines: of its whole vector to the direction, and of its best window to the detail.
--
-- The cost is bounded by three stages. The signs of the sketches choose the images whose windows are read at all. The
-- signs of the weights choose a few hundred of those, and whole sketches with four bits of each weight choose the images
-- that are scored exactly.

create or replace function tagrel._window_bits() returns integer language sql immutable return 512;
create or replace function tagrel._images_for_a_detail() returns integer language sql immutable return 10000;

create or replace function tagrel._window_box(boxes bytea, place integer) returns real[] language sql immutable
return array(select get_byte(boxes, 4 * place + edge) / 255.0 from generate_series(0, 3) edge)::real[];

-- The windows that a box overlaps most, averaged. A window counts by its intersection over union, cubed.
create or replace function tagrel._detail_in_box(set_id integer, image_key text, given real[]) returns float8[]
language plpgsql stable as $$
declare
    bits constant integer := tagrel._window_bits();
    most_windows constant integer := 8;
    drawn box;
    own record;
begin
    begin
        perform given::tagrel.picture_box;
    exception when check_violation then
        raise invalid_parameter_value using
            message = 'like_box is {xmin, ymin, xmax, ymax}, in fractions of the picture''s width and height';
    end;
    drawn := box(point(given[1], given[2]), point(given[3], given[4]));
    select w.signs || B'' as signs, w.boxes into own from tagrel.windows w join tagrel._images i on i.id = w.image_id
    where i.key = image_key and w.feature_set_id = set_id;
    if not found then
        raise invalid_parameter_value using
            message = format('%L has no windows, so a box on it cannot be sought', image_key),
            hint = 'That takes the features `regions`, and a single picture, page or scene.';
    end if;
    return tagrel._unit(array(
        with nearest as materialized (
            select place, (shared / (area(drawn) + area(outline) - shared)) ^ 3 as say
            from generate_series(0, length(own.boxes) / 4 - 1) place, tagrel._window_box(own.boxes, place) edges,
                box(point(edges[1], edges[2]), point(edges[3], edges[4])) outline,
                coalesce(area(drawn # outline), 0) shared
            order by 2 desc, 1 limit most_windows)
        select sum(say * (2 * get_bit(own.signs, place * bits + each_bit) - 1))
        from generate_series(0, bits - 1) each_bit, nearest group by each_bit order by each_bit));
end $$;

create or replace function tagrel._checked_detail(weights real[]) returns float8[] language plpgsql immutable as $$
begin
    if array_dims(weights) is distinct from format('[1:%s]', tagrel._window_bits())
        or array_position(weights, null) is not null or weights && '{NaN,Infinity,-Infinity}'
    then
        raise invalid_parameter_value using
            message = format('window_weights must be a flat list of %s finite numbers', tagrel._window_bits());
    end if;
    return tagrel._unit(weights);
end $$;

-- Four bits lose least of normally distributed weights if they reach this many deviations.
create or replace function tagrel._detail_reach() returns float8 language sql immutable return 2.7;

-- Weights of any length as the four planes of their unit vector, the last of which is their signs. Null for no weights.
create or replace function tagrel._as_detail(weights float8[]) returns bit varying[] language sql immutable as $$
    select tagrel._planes(unit, tagrel._detail_reach() / sqrt(tagrel._window_bits()), 4)
    from tagrel._unit(weights) unit where unit is not null
$$;

-- Each image's window that fits a detail best, and its cosine.
create or replace function tagrel._best_windows(set_id integer, detail bit varying[], image_ids bigint[])
returns table (image_id bigint, cosine float8, box real[]) language plpgsql stable as $$
declare
    bits constant integer := tagrel._window_bits();
    ones constant bit varying := detail[1];
    twos constant bit varying := detail[2];
    fours constant bit varying := detail[3];
    eights constant bit varying := detail[4];
begin
    return query
        select w.image_id, tagrel._detail_reach() / 16 * (15 - 2::float8 * best.differing / bits),
            tagrel._window_box(w.boxes, best.place)
        from (
            -- Joining the signs to nothing fetches them once, where each substring would fetch them again.
            select s.image_id, s.signs || B'' as signs, s.boxes from tagrel.windows s
            where s.image_id = any (image_ids) and s.feature_set_id = set_id offset 0) w,
        lateral (
            select place, bit_count(one # ones) + 2 * bit_count(one # twos) + 4 * bit_count(one # fours)
                + 8 * bit_count(one # eights) as differing
            from (
                select place, substring(w.signs from place * bits + 1 for bits) as one
                from generate_series(0, length(w.signs) / bits - 1) place offset 0) each_window
            order by 2, 1 limit 1) best;
end $$;

-- As _candidates.
create or replace function tagrel._candidates_for_a_detail(
    features tagrel.feature_sets, direction float8[], needed bigint, only_ids bigint[], left_out bigint[],
    detail bit varying[], whole_share float8
) returns bigint[] language plpgsql stable as $$
declare
    bits constant integer := tagrel._window_bits();
    sign_cosine constant float8 := sqrt(2 / pi());  -- between weights and their own signs
    detail_signs constant bit varying := detail[4];
    most_read constant bigint := greatest(tagrel._images_for_a_detail(), needed);
    most_scored constant bigint := 8 + needed * 1.1;
    by_signs constant bigint[] := array(
        select s.image_id
        from tagrel._by_signs(features, direction, most_read, only_ids, left_out) s,
        lateral (
            select signs || B'' as signs from tagrel.windows
            where image_id = s.image_id and feature_set_id = features.id offset 0) w,
        lateral (
            select min(bit_count(substring(w.signs from place * bits + 1 for bits) # detail_signs)) as differing
            from generate_series(0, length(w.signs) / bits - 1) place) best
        order by whole_share * s.product + (1 - whole_share) * (1 - 2::float8 * differing / bits) / sign_cosine desc,
            s.image_id
        limit 300 + 2 * needed);
begin
    if cardinality(by_signs) <= most_scored then
        return by_signs;
    end if;
    -- Two rows for each image are grouped, since a join of two lists would be a nested loop under the search's settings.
    return array(
        select image_id from (
            select image_id, whole_share * product from tagrel._by_sketch(features, direction, by_signs)
            union all
            select image_id, (1 - whole_share) * cosine from tagrel._best_windows(features.id, detail, by_signs)
        ) parts (image_id, part)
        group by image_id order by sum(part) desc, image_id limit most_scored);
end $$;
