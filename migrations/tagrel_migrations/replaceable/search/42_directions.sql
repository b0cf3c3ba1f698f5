-- From the arguments of a search by phrase, picture or detail, to the numbers that images are ranked by.

create or replace function tagrel._searched_set() returns integer language plpgsql stable as $$
declare
    set_id integer := (select id from tagrel.feature_sets where state = 'active' and width is not null);
begin
    if set_id is null then
        raise invalid_parameter_value using message = 'no image has been described yet',
            hint = 'Run `tagrel index FOLDER` first.';
    end if;
    return set_id;
end $$;

create or replace function tagrel._checked_direction(set_id integer, argument text, vector real[])
returns float8[] language plpgsql stable as $$
declare
    width integer := (select width from tagrel.feature_sets where id = set_id);
begin
    if array_ndims(vector) is distinct from 1 or cardinality(vector) <> width then
        raise invalid_parameter_value using message = format(
            '%s must be a flat list of %s numbers, like the collection''s vectors', argument, width);
    elsif array_position(vector, null) is not null or vector && '{NaN,Infinity,-Infinity}' or 0 = all (vector) then
        raise invalid_parameter_value using message = format('%s holds null, NaN or infinity, or only zeros', argument);
    end if;
    return vector[:];  -- which counts its places from 1
end $$;

create or replace function tagrel._direction_of_image(set_id integer, image_key text) returns float8[]
language plpgsql stable as $$
declare
    numbers float8[] := array(
        select n.number from tagrel._images i, tagrel._numbers_of(i.id, set_id) n where i.key = image_key);
begin
    if cardinality(numbers) = 0 then  -- a file of several pictures is like their mean
        numbers := array(
            select sum(n.number) from tagrel._images f join tagrel._images i on i.file_id = f.id,
                tagrel._numbers_of(i.id, set_id) n
            where f.key = image_key group by n.place order by n.place);
    end if;
    if cardinality(numbers) > 0 then
        return coalesce(tagrel._unit(numbers), numbers);
    elsif exists (select from tagrel._images where key = image_key) then
        raise invalid_parameter_value using message = format('the image %L has not been described', image_key),
            hint = '`tagrel status` says why.';
    end if;
    raise no_data_found using message = format('there is no image %L', image_key);
end $$;

-- 47_details.sql says what a detail is.
create or replace function tagrel._sought(
    phrase text, like_image text, phrase_vector real[], like_vector real[], like_box real[], window_weights real[],
    out set_id integer, out direction float8[], out detail bit varying[], out whole_share float8
) language plpgsql stable as $$
declare
    -- Cosines to a picture spread 2.6 times as widely as those to a text, on Flickr photos.
    phrase_weight constant float8 := 2.5;
    likeness float8[];
begin
    set_id := tagrel._searched_set();
    direction := case
        when phrase is not null then tagrel._direction_of_phrase(set_id, phrase)
        when phrase_vector is not null then tagrel._checked_direction(set_id, 'phrase_vector', phrase_vector) end;
    likeness := case
        when like_image is not null then tagrel._direction_of_image(set_id, like_image)
        when like_vector is not null then tagrel._unit(tagrel._checked_direction(set_id, 'like_vector', like_vector)) end;
    -- Of the whole picture in the score, beside its best window. What lies around a box says little of what is sought.
    whole_share := case when like_box is null or direction is not null then 0.5 else 0.2 end;
    if direction is not null and likeness is not null then
        direction := array(select unnest(likeness) + phrase_weight * unnest(direction));
    end if;
    direction := coalesce(direction, likeness);
    if like_image is null or like_box is not null then  -- what is like a whole image is judged as a whole
        detail := tagrel._as_detail(array(
            select coalesce(of_phrase, 0) + coalesce(given, 0) + coalesce(boxed, 0) from unnest(
                case when phrase is not null then tagrel._detail_of_phrase(set_id, phrase) end,
                case when window_weights is not null then tagrel._checked_detail(window_weights) end,
                case when like_box is not null then tagrel._detail_in_box(set_id, like_image, like_box) end
            ) parts (of_phrase, given, boxed)));
    end if;
end $$;
