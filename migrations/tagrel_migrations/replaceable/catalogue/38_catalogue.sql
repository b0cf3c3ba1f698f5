-- Reading the catalogue, and choosing images by its columns.

create or replace view tagrel.catalogue as
select r.item, l.image_key, (
        select jsonb_object_agg(c.name, r.cells[c.place]) from tagrel.catalogue_columns c where r.cells[c.place] <> ''
    ) as cells, r.line
from tagrel.catalogue_rows r
left join lateral (select distinct image_key from tagrel.catalogue_links where item = r.item) l on true
where r.item is not null;
comment on view tagrel.catalogue is
    'Each row of the catalogue with each image of its item, or with null. cells holds the filled cells by column.';

-- An item's images, with the pages and scenes of those that are files.
create or replace view tagrel._item_images as
select item, image_key from tagrel.catalogue_links
union all
select item, key from tagrel.catalogue_links join tagrel._relatives on relative_key = image_key where not is_part;

-- The images of the item with this id. The catalogue's ids are compared as tags are.
create or replace function tagrel._images_of_item(id text) returns setof bigint language sql stable as $$
    select i.id from tagrel.images i where i.item = $1 and i.file_id is null
    union
    select i.id from tagrel.catalogue_items c join tagrel.catalogue_links l using (item)
    join tagrel.images i on i.key = l.image_key
    where hashtext(tagrel.normalize_tag(c.item)) = hashtext(tagrel.normalize_tag($1))
      and tagrel.normalize_tag(c.item) = tagrel.normalize_tag($1)
$$;

-- A condition such as "Artist=Turner" in its parts. A header may hold an operator's sign itself, so the first cut that
-- leaves a column's name on its left is taken. There is no row if no cut does.
create or replace function tagrel._condition(written text) returns table (place integer, operator text, sought text)
language sql stable as $$
    select c.place, parts[1], tagrel.normalize_tag(parts[2])
    from generate_series(1, length(written)) cut, regexp_match(substr(written, cut), '^(!=|<=|>=|[=~<>])(.*)') parts,
        tagrel.catalogue_columns c
    where parts is not null and tagrel.normalize_tag(c.name) = tagrel.normalize_tag(left(written, cut - 1))
    order by cut, c.name <> left(written, cut - 1), c.place limit 1
$$;

-- The first number in a text: 1830 in "c.1830-41", and 1200.5 in "EUR 1.200,50". A mark before three digits groups
-- thousands, except after a lone 0. A full stop does so only where a decimal comma or a further group shows it.
create or replace function tagrel._number_in(cell text) returns numeric language sql immutable strict as $$
    select (case when cell ~ '^\s*-[0-9]' then '-' else '' end
        || regexp_replace(parts[1], '[^0-9]', '', 'g') || '.' || coalesce(parts[2], '0'))::numeric
    from regexp_match(substring(left(cell, 1000) from '[0-9].*'),
        '^([1-9][0-9]{0,2}(?:(?:[,'' \u00a0\u202f][0-9]{3})+(?![0-9])|(?:\.[0-9]{3})+(?=,[0-9])|(?:\.[0-9]{3}){2,})'
        '|[0-9]+)(?:[.,]([0-9]+))?') parts
$$;

-- The items that meet every condition. Several "=" on one column are alternatives. An item of several rows meets a
-- condition if one of them does, and "!=" if none has the value. No item meets a condition on a column that is gone.
create or replace function tagrel._items_matching(matching text[]) returns setof text
language plpgsql stable set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = on
set enable_hashjoin = on as $$
declare
    empty_fraction constant text := '^(-?[0-9]+)[.,]00?$';  -- 1830.0 is 1830, but 1978.10 and 1.000 stay as they are
    asked record;
    passing text[];
    items text[];  -- null for all
begin
    for asked in
        select place, operator, array_agg(sought) as sought, tagrel._number_in(min(sought)) as bound,
            array_agg(regexp_replace(sought, empty_fraction, '\1')) as equals
        from unnest(matching) written left join tagrel._condition(written) on true
        group by place, operator, case when operator <> '=' then sought end
    loop
        -- A column has far fewer values than rows, so each value is looked at once.
        with filled as materialized (
            select cells[asked.place] as cell, array_agg(item) as own from tagrel.catalogue_rows
            where item is not null and cells[asked.place] ~ '\S' group by 1
        ), fitting as (
            select unnest(own) from filled where case asked.operator
                when '~' then strpos(tagrel.normalize_tag(cell), asked.sought[1]) > 0
                when '<' then tagrel._number_in(cell) < asked.bound
                when '>' then tagrel._number_in(cell) > asked.bound
                when '<=' then tagrel._number_in(cell) <= asked.bound
                when '>=' then tagrel._number_in(cell) >= asked.bound
                else regexp_replace(tagrel.normalize_tag(cell), empty_fraction, '\1') = any (asked.equals) end
            union
            (select item from tagrel.catalogue_items where asked.operator in ('=', '!=') and '' = any (asked.sought)
             except select unnest(own) from filled))
        select case when asked.operator = '!='
            then array(select item from tagrel.catalogue_items except table fitting) else array(table fitting) end
        into passing;
        items := array(select unnest(passing) intersect select unnest(coalesce(items, passing)));
    end loop;
    return query select unnest(coalesce(items, array(select item from tagrel.catalogue_items)));
end $$;

create or replace function tagrel._images_matching(matching text[]) returns setof text
language sql stable set search_path = pg_catalog, pg_temp set enable_seqscan = on set enable_hashjoin = on as $$
    select distinct image_key from tagrel._item_images where item in (select tagrel._items_matching(matching))
$$;

-- Returns the conditions. A misspelled one is refused, since it would find nothing and not say why.
create or replace function tagrel._checked_conditions(matching text[]) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    asked record;
begin
    if cardinality(matching) > 100 or exists (select from unnest(matching) written where length(written) > 1000) then
        raise program_limit_exceeded using message = 'give at most 100 conditions, of 1,000 characters each';
    end if;
    for asked in select * from unnest(matching) written left join tagrel._condition(written) on true loop
        if not exists (select from tagrel.catalogue_sheet) then
            raise invalid_parameter_value using message = format('%L needs a catalogue, and there is none', asked.written),
                hint = 'Import one with `tagrel import catalogue`.';
        elsif asked.place is null then
            raise invalid_parameter_value using
                message = format('%L is not COLUMN=VALUE with a column of the catalogue', asked.written),
                hint = format('Its columns are %s.',
                    (select string_agg(name, ', ' order by place) from tagrel.catalogue_columns));
        elsif asked.operator ~ '[<>]' and asked.sought !~ '^-?[0-9]+([.,][0-9]+)?$' then
            raise invalid_parameter_value using
                message = format('%L compares with %L, which is not a number', asked.written, asked.sought);
        end if;
    end loop;
    return matching;
end $$;

create or replace function tagrel.catalogue_images(matching text[]) returns setof text
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._images_matching(tagrel._checked_conditions(matching))
$$;
comment on function tagrel.catalogue_images is
    'The keys of the images whose items meet every condition, such as Artist=Turner, Medium~ink or Date<1830.';
