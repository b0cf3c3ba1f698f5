-- The images whose unit vectors have the largest product with a direction. There are three ways to them.
--
--   workers   They were asked beforehand, and have left their shortlists: see 48_shortlists.sql.
--   sketches  Any PostgreSQL can count bits quickly. One pass over the signs of every sketch makes a shortlist, the
--             whole sketches shorten it, and the vectors themselves give the scores. A vector that has no sketch yet
--             goes straight to the last stage.
--   a graph   Where the server has pgvector, a large feature set gets rows in tagrel.graph, and an HNSW index on them.
--             They are a cache. `link` jobs bring it up to date, and an image that has such a job is scored by its
--             vector instead. The sketches answer whenever the graph cannot fill the page, so also under a filter.
--             They answer for a text too, whose best images may look unlike each other and lie all over the graph.
--             Workers create the index and never a table, which would halt a subscriber to all of the database's tables.

create or replace function tagrel._vectors_for_a_centre() returns integer language sql immutable return 200;
create or replace function tagrel._vectors_for_a_graph() returns integer language sql immutable return 2000;

-- The numbers of a stored vector, with their places from 1. PostgreSQL has no cast from bytes to floating point.
create or replace function tagrel._numbers(vector bytea) returns table (place integer, number float8)
language sql immutable as $$
    select place, case when bits & 2139095040 = 0 then 0 else
        ((bits & 8388607) | 8388608) * ((bits >> 31) | 1) * 2::float8 ^ (((bits >> 23) & 255) - 150) end
    from (
        select at / 4 + 1 as place, get_byte(bytes, at) | (get_byte(bytes, at + 1) << 8)
            | (get_byte(bytes, at + 2) << 16) | (get_byte(bytes, at + 3) << 24) as bits
        from (
            -- The substring fetches a long value once, where get_byte would fetch it for each byte.
            select bytes, generate_series(0, length(bytes) - 4, 4) as at
            from (select substring(vector from 1) offset 0) whole (bytes)) places
        offset 0) words
$$;

-- Null for a vector of zeros.
create or replace function tagrel._unit(vector float8[]) returns float8[] language plpgsql immutable as $$
declare
    length float8 := sqrt((select sum(number * number) from (select unnest(vector)) numbers (number)));
begin
    return case when length > 0 then array(select unnest(vector) / length) end;
end $$;

-- The same for an image, whether its vector is stored in its row or is the user's own.
create or replace function tagrel._numbers_of(image_id bigint, set_id integer)
returns table (place integer, number float8) language sql stable as $$
    select n.* from tagrel.vectors v, tagrel._numbers(v.vector) n where v.image_id = $1 and v.feature_set_id = $2
    union all
    select n.place::integer, n.number from tagrel._given_vectors g, unnest(g.numbers) with ordinality n (number, place)
    where g.image_id = $1 and g.feature_set_id = $2
$$;

create or replace function tagrel._product(image_id bigint, set_id integer, direction float8[])
returns table (product real) language sql stable as $$
    select round(coalesce(sum(number * direction[place]) / nullif(sqrt(sum(number * number)), 0), 0)::numeric, 6)::real
    from tagrel._numbers_of($1, $2)
$$;

-- Sketches ------------------------------------------------------------------------------------------------------------

-- Numbers from -reach to reach, rounded to some bits: the lowest bit of each, then the next, and so on. Read with 0 as
-- -1, a bit of plane p counts 2 ^ p * reach / 2 ^ (bits + 1). So the product of two planes is a count of differing bits.
create or replace function tagrel._planes(numbers float8[], reach float8, bits integer) returns bit varying[]
language plpgsql immutable as $$
declare
    levels integer[] := array(
        select least(greatest(floor((number / reach + 1) * (1 << bits) / 2), 0), (1 << bits) - 1)
        from (select unnest(numbers)) each_one (number));
begin
    return array(
        select array_to_string(array(select (unnest(levels) >> plane) & 1), '')::bit varying
        from generate_series(0, bits - 1) plane);
end $$;

-- A direction's product with an image is `at_centre`, plus `centred` times the image's lean, plus the product of
-- `weights` and its sketch. A picture lies near the centre, and only its distance from there needs estimating. A text
-- does not.
create or replace function tagrel._on_sketches(
    features tagrel.feature_sets, direction float8[],
    out at_centre float8, out centred integer, out weights float8[], out largest float8, out usual float8
) language plpgsql immutable as $$
begin
    select sum(d * c), (sum(((d - c) * s) ^ 2) < sum((d * s) ^ 2))::integer into at_centre, centred
    from unnest(direction, features.centre, features.spread) dimensions (d, c, s);
    select array_agg(weight), greatest(max(abs(weight)), 1e-12), greatest(sqrt(avg(weight * weight)), 1e-12)
    into weights, largest, usual
    from unnest(direction, features.centre, features.spread) dimensions (d, c, s),
        lateral (select (d - centred * c) * s) weighted (weight);
    usual := least(largest, 4 * usual);  -- a text has a few huge numbers, which would leave no bits for the rest
end $$;

-- The best images by the signs of their sketches, with a rough product.
create or replace function tagrel._by_signs(
    features tagrel.feature_sets, direction float8[], most bigint, only_ids bigint[], left_out bigint[]
) returns table (image_id bigint, product float8)
language plpgsql stable set enable_seqscan = on set enable_sort = on as $$
declare
    sought record := tagrel._on_sketches(features, direction);
    planes constant bit varying[] := tagrel._planes(sought.weights, sought.usual, 4);
begin
    return query execute format($sql$
        select image_id, $12 + $2 * lean + $3 * sign_size * ($4 - 2 * (bit_count(signs # $5) + 2 * bit_count(signs # $6)
            + 4 * bit_count(signs # $7) + 8 * bit_count(signs # $8)))
        from tagrel.vectors where feature_set_id = $1 and signs is not null %s %s order by 2 desc, 1 limit $9
        $sql$,
        case when only_ids is not null then 'and image_id = any ($10)' end,
        case when cardinality(left_out) > 0 then 'and image_id <> all ($11)' end)
    using features.id, sought.centred::float8, sought.usual / 16, 15 * features.width,
        planes[1], planes[2], planes[3], planes[4], most, only_ids, left_out, sought.at_centre;
end $$;

-- Some images' products by their whole sketches, which come close to the true ones.
create or replace function tagrel._by_sketch(features tagrel.feature_sets, direction float8[], image_ids bigint[])
returns table (image_id bigint, product float8) language plpgsql stable as $$
#variable_conflict use_column
declare
    width constant integer := features.width;
    sought record := tagrel._on_sketches(features, direction);
    fine constant bit varying[] := tagrel._planes(sought.weights, sought.largest, 8);
begin
    return query
        with pairs as materialized (
            select (5 - theirs) * width + 1 as start, fine[ours] as plane, 1 << (ours + theirs - 2) as weight
            from generate_series(1, 5) theirs, generate_series(1, 8) ours
            where ours + theirs > 5)  -- the products of the lowest bits are too small to matter
        select image_id, sought.at_centre + sought.centred * lean + step / 2 * sought.largest / 256 * (
            select sum(weight * (width - 2 * bit_count(substring(planes from start for width) # plane)::float8))
            from pairs)
        from (
            select image_id, lean, step, signs || details as planes from tagrel.vectors
            where image_id = any (image_ids) and feature_set_id = features.id offset 0) sketches;
end $$;

-- The images that are worth scoring exactly, for the best `needed` of them.
create or replace function tagrel._candidates(
    features tagrel.feature_sets, direction float8[], needed bigint, only_ids bigint[], left_out bigint[]
) returns bigint[] language plpgsql stable as $$
declare
    -- These keep 0.95 of the best in a search by text, which needs more than one by likeness.
    by_signs constant bigint := greatest(
        400 + 30 * needed, (select reltuples from pg_class where oid = 'tagrel.vectors'::regclass)::bigint / 200);
    by_sketch constant bigint := 8 + needed * 1.3;
begin
    return array(
        select image_id from tagrel._by_sketch(features, direction, array(
            select image_id from tagrel._by_signs(features, direction, by_signs, only_ids, left_out)))
        order by product desc, image_id limit by_sketch);
end $$;

-- The graph -----------------------------------------------------------------------------------------------------------

create or replace function tagrel._graph_scale() returns integer language sql immutable return 32767;

create or replace function tagrel._graph_index(set_id integer) returns text
language sql immutable return 'graph_set' || set_id::text || '_unit_idx';

-- A restore may bring the index without the rows, and replication the rows without the index.
create or replace function tagrel._has_graph(set_id integer) returns boolean language sql stable as $$
    select exists (select from tagrel.graphed_sets where feature_set_id = set_id)
        and to_regclass('tagrel.' || tagrel._graph_index(set_id)) is not null
$$;

-- The schema that has pgvector 0.7 or later, which brought half precision.
create or replace function tagrel._pgvector() returns regnamespace language plpgsql stable as $$
begin
    return (
        select t.typnamespace from pg_catalog.pg_extension e
        join pg_catalog.pg_type t on t.typnamespace = e.extnamespace and t.typname = 'halfvec'
        where e.extname = 'vector' and pg_catalog.has_schema_privilege(e.extnamespace, 'usage'));
end $$;

-- The expression that a set's index is on. A query must order by the same one.
create or replace function tagrel._graph_key(set_id integer) returns text language sql stable as $$
    select format('(unit::real[]::%s.halfvec(%s))', tagrel._pgvector(), width) from tagrel.feature_sets where id = set_id
$$;

-- Gives each set that is large enough a graph, if pgvector is there or may be created.
create or replace function tagrel._start_graphs() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    widest constant integer := 4000;  -- that pgvector can index
    features record;
begin
    for features in
        select id from tagrel.feature_sets f
        where state <> 'retired' and width <= widest and not tagrel._has_graph(id) and exists (
            select from tagrel.vectors where feature_set_id = f.id offset tagrel._vectors_for_a_graph() - 1)
    loop
        if exists (select from pg_available_extensions where name = 'vector' and installed_version is null) then
            begin
                create extension if not exists vector schema public;
            exception when others then
                return;  -- Hosts refuse an extension with errors of their own choosing, and the sketches need none.
            end;
        end if;
        exit when tagrel._pgvector() is null;
        perform tagrel._lock('graph');  -- whoever is writing vectors commits first, or sees the graph
        delete from tagrel.graph where feature_set_id = features.id;  -- so that the index is made at once
        execute format(
            'create index if not exists %I on tagrel.graph using hnsw (%s %s.halfvec_ip_ops) where feature_set_id = %s',
            tagrel._graph_index(features.id), tagrel._graph_key(features.id), tagrel._pgvector(), features.id);
        insert into tagrel.graphed_sets values (features.id) on conflict do nothing;
        insert into tagrel.jobs (kind, subject)
        select 'link', image_id from tagrel.vectors where feature_set_id = features.id order by image_id;
    end loop;
end $$;

create or replace function tagrel._drop_unused_graphs() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    unused integer;
begin
    for unused in
        delete from tagrel.graphed_sets
        where feature_set_id not in (select id from tagrel.feature_sets where state <> 'retired') returning feature_set_id
    loop
        delete from tagrel.graph where feature_set_id = unused;
        execute format('drop index if exists tagrel.%I', tagrel._graph_index(unused));
    end loop;
end $$;

-- Says that these images' vectors were written or deleted.
create or replace function tagrel._follow_vectors(image_ids bigint[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._fold_stamps(image_ids);
    perform tagrel._lock('graph', shared => true);
    if exists (select from tagrel.graphed_sets) then
        perform tagrel._enqueue('link', image_ids);
    end if;
    -- A set may have become large enough for its centre, and now and then it is seen whether it is due for a graph.
    if exists (select from unnest(image_ids) id where id % tagrel._vectors_for_a_graph() = 0) or exists (
        select from tagrel.feature_sets f where state <> 'retired' and exists (
            select from tagrel.vectors where feature_set_id = f.id and signs is null
            offset case when centre is null then tagrel._vectors_for_a_centre() - 1 else 0 end)
    ) then
        perform tagrel._enqueue('sketch');
    end if;
end $$;

-- How widely the graph is searched for so many images. Null if there is none, or pgvector allows no such search.
create or replace function tagrel._graph_breadth(set_id integer, needed bigint) returns bigint language sql stable as $$
    select breadth from (select 2 * (needed + 50)) wide (breadth) where breadth <= 1000 and tagrel._has_graph(set_id)
$$;

-- The best images by the graph, and those that it has yet to learn of, unscored. Null if it cannot fill the page.
create or replace function tagrel._from_graph(
    set_id integer, direction float8[], needed bigint, left_out bigint[],
    out ids bigint[], out scores real[], out unlinked bigint[]
) language plpgsql stable as $$
declare
    most_unlinked constant integer := 200;
    breadth constant bigint := tagrel._graph_breadth(set_id, needed + cardinality(left_out));
    earlier_breadth text;
begin
    if breadth is null then
        return;
    end if;
    unlinked := array(
        select subject from tagrel.jobs where kind = 'link'
        union all select subject from tagrel.failed_jobs where kind = 'link' limit most_unlinked + 1);
    if cardinality(unlinked) > most_unlinked then
        return;
    end if;
    earlier_breadth := nullif(current_setting('hnsw.ef_search', true), '');
    perform set_config('hnsw.ef_search', breadth::text, true);
    execute format($sql$
        select array_agg(image_id), array_agg(-distance / tagrel._graph_scale()) from (
            select image_id, %1$s operator(%2$s.<#>) $1::%2$s.halfvec as distance from tagrel.graph
            where feature_set_id = %3$s and image_id <> all ($2) order by 2 limit $3) nearest
        having count(*) = $3
        $sql$, tagrel._graph_key(set_id), tagrel._pgvector(), set_id)
    into ids, scores using direction, left_out || unlinked, needed;
    perform set_config('hnsw.ef_search', earlier_breadth, true);
end $$;

-- Any way -------------------------------------------------------------------------------------------------------------

-- The best of some images, by their vectors and windows themselves.
create or replace function tagrel._scored_exactly(
    set_id integer, direction float8[], needed bigint, image_ids bigint[], detail bit varying[], whole_share float8,
    out ids bigint[], out scores real[]
) language plpgsql stable as $$
begin
    select array_agg(id), array_agg(score) into ids, scores from (
        select i.id, case when detail is null then p.product else round((whole_share * p.product + (1 - whole_share) * (
            select cosine from tagrel._best_windows(set_id, detail, array[i.id])))::numeric, 6)::real end as score
        from tagrel._images i join tagrel.vectors v on v.image_id = i.id, tagrel._product(i.id, set_id, direction) p
        where i.id = any (image_ids) and v.feature_set_id = set_id
        order by score desc nulls last, id limit needed) best;
end $$;

create or replace function tagrel._from_sketches(
    set_id integer, direction float8[], needed bigint, only_ids bigint[], left_out bigint[], detail bit varying[],
    whole_share float8, out ids bigint[], out scores real[]
) language plpgsql stable as $$
declare
    features constant tagrel.feature_sets := (select f from tagrel.feature_sets f where id = set_id);
    to_score bigint[] := array(
        select image_id from tagrel.vectors where feature_set_id = set_id and signs is null
          and (only_ids is null or image_id in (select unnest(only_ids))) and image_id not in (select unnest(left_out)));
begin
    if features.centre is not null and detail is null then
        to_score := to_score || tagrel._candidates(features, direction, needed, only_ids, left_out);
    elsif features.centre is not null then
        to_score := to_score
            || tagrel._candidates_for_a_detail(features, direction, needed, only_ids, left_out, detail, whole_share);
    end if;
    select * into ids, scores from tagrel._scored_exactly(set_id, direction, needed, to_score, detail, whole_share);
end $$;

-- `only_ids` is null for all images. With a `detail`, their windows count too, and `whole_share` is the share of the
-- whole picture's cosine in the score.
create or replace function tagrel._nearest(
    set_id integer, direction float8[], is_text boolean, needed bigint, only_ids bigint[], left_out bigint[],
    detail bit varying[], whole_share float8, out ids bigint[], out scores real[]
) language plpgsql stable as $$
declare
    linked record;
    unlinked record;
begin
    select * into ids, scores
    from tagrel._from_shortlists(set_id, direction, needed, only_ids, left_out, detail, whole_share);
    if ids is not null then
        return;
    elsif only_ids is null and detail is null and not is_text then
        select * into linked from tagrel._from_graph(set_id, direction, needed, left_out);
        -- The graph may hold an image that has just been deleted.
        if (select count(*) from tagrel._images where id = any (linked.ids)) = needed then
            select * into unlinked from tagrel._scored_exactly(
                set_id, direction, needed, array(select unnest(linked.unlinked) except select unnest(left_out)), null, 1);
            select array_agg(id), array_agg(score) into ids, scores from (
                select * from unnest(linked.ids || unlinked.ids, linked.scores || unlinked.scores) together (id, score)
                order by score desc, id limit needed) best;
            return;
        end if;
    end if;
    select * into ids, scores
    from tagrel._from_sketches(set_id, direction, needed, only_ids, left_out, detail, whole_share);
end $$;

-- An upgrade or a restore may leave vectors without sketches, or find that pgvector has been installed.
select tagrel._enqueue('sketch') where exists (select from tagrel.vectors offset tagrel._vectors_for_a_centre() - 1);
