-- Spreading a search by phrase, picture or detail over the workers.
--
--   asked     _ask_workers stores a request and commits. A dispatcher sends a message to each home's search worker.
--   answered  That worker stores a shortlist: the best images of the ranges that it holds, and those ranges' stamps.
--   used      tagrel.search finds the shortlists by what is sought. It believes them for the ranges whose stamps are
--             still the same, and reads any other range itself. So a worker that is dead, late or out of date costs
--             only time, and a read replica can use the same rows.
--
-- A shortlist knows no filter. It serves a search that finds enough images in it, and any other reads the sketches.

create or replace function tagrel._search_digest(
    set_id integer, direction float8[], detail bit varying[], whole_share float8
) returns uuid language sql stable as $$
    select encode(substr(sha256(
        int4send(set_id) || array_send(direction) || coalesce(array_send(detail), '') || float8send(whole_share)
    ), 1, 16), 'hex')::uuid
$$;

-- A search worker beats every two seconds. One that has missed two beats is not waited for.
create or replace view tagrel._searching_homes as
select distinct home from tagrel.workers where lane = 'search' and seen_at > clock_timestamp() - interval '5 seconds';

-- After so long a search goes on without the workers that have not answered, and they no longer try to.
create or replace function tagrel._search_patience() returns interval language sql immutable return interval '3 seconds';

create or replace function tagrel._unsearched_ranges(set_id integer, sought uuid) returns bigint[]
language plpgsql stable as $$
begin
    return array(
        select range from tagrel._range_stamps
        where feature_set_id = set_id and stamp not in (select unnest(searched) from tagrel.shortlists where digest = sought));
end $$;

-- The request's id, or null if there is nothing to wait for. The first six arguments are those of tagrel.search.
create or replace function tagrel._ask_workers(
    phrase text, like_image text, phrase_vector real[], like_vector real[], like_box real[], window_weights real[],
    needed bigint, filtered boolean
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    longest constant integer := 20000;
    -- There is room for the pages of one file, for the next page of results, and for a filter that passes one in twenty.
    length integer := least(greatest(200, least(needed, longest) * case when filtered then 40 else 2 end), longest);
    sought record;
    sought_digest uuid;
    stored_length integer;
    request_id bigint;
begin
    if needed between 1 and longest is not true or current_setting('transaction_read_only')::boolean
        or not exists (select from tagrel._searching_homes)
    then
        return null;
    end if;
    sought := tagrel._sought(phrase, like_image, phrase_vector, like_vector, like_box, window_weights);
    if num_nonnulls(phrase, phrase_vector) = 0 and sought.detail is null and not filtered
        and tagrel._graph_breadth(sought.set_id, needed) is not null
    then
        return null;
    end if;
    sought_digest := tagrel._search_digest(sought.set_id, sought.direction, sought.detail, sought.whole_share);
    stored_length := (select min(wanted) from tagrel.shortlists where digest = sought_digest);
    if stored_length >= length and tagrel._unsearched_ranges(sought.set_id, sought_digest) = '{}' then
        return null;
    end if;
    insert into tagrel.search_requests (digest, feature_set_id, direction, detail, whole_share, wanted)
    values (
        sought_digest, sought.set_id, sought.direction, sought.detail, sought.whole_share, greatest(length, stored_length))
    returning id into request_id;
    perform pg_notify('tagrel', '');
    return request_id;
end $$;

-- On a read replica this also waits until the request itself has arrived.
create or replace function tagrel._await_shortlists(request bigint) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    deadline constant timestamptz := clock_timestamp() + tagrel._search_patience();
begin
    while request is not null and clock_timestamp() < deadline loop
        exit when exists (
            select from tagrel.search_requests r where r.id = request and not exists (
                select home from tagrel._searching_homes
                except select home from tagrel.shortlists s where s.digest = r.digest and s.request_id >= r.id));
        perform pg_sleep(0.001);
    end loop;
end $$;

create or replace procedure tagrel.prepare_search(
    phrase text default null, like_image text default null, phrase_vector real[] default null,
    like_vector real[] default null, like_box real[] default null, window_weights real[] default null,
    max_rows integer default 100, filtered boolean default false
) language plpgsql as $$
declare
    request bigint;
begin
    if pg_catalog.num_nonnulls(phrase, like_image, phrase_vector, like_vector) = 0 then
        raise invalid_parameter_value using message = 'prepare_search needs a phrase, an image or a vector';
    elsif phrase is not null then
        call tagrel.read_text(phrase);
    end if;
    request := tagrel._ask_workers(
        phrase, like_image, phrase_vector, like_vector, like_box, window_weights, max_rows, filtered);
    commit;
    perform tagrel._await_shortlists(request);
end $$;
comment on procedure tagrel.prepare_search is
    'Has the workers rank a large collection, so that this search is quick. Call it outside a transaction.';

-- The homes to send a message to.
create or replace function tagrel._searchers_to_wake() returns setof text
language sql set search_path = pg_catalog, pg_temp as $$
    with sent as (
        update tagrel.search_requests set is_sent = true where id = any (array(
            select id from tagrel.search_requests where not is_sent for update skip locked))
        returning id)
    select home from tagrel._searching_homes where exists (table sent);
$$;

create or replace function tagrel._forget_searches() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    delete from tagrel.search_requests where id = any (array(
        select id from tagrel.search_requests where asked_at < now() - 2 * tagrel._search_patience()
        for update skip locked));
    delete from tagrel.shortlists where ctid = any (array(
        select ctid from tagrel.shortlists where written_at < now() - interval '5 minutes' for update skip locked));
$$;

-- As _nearest. Null if the shortlists cannot fill the page.
create or replace function tagrel._from_shortlists(
    set_id integer, direction float8[], needed bigint, only_ids bigint[], left_out bigint[], detail bit varying[],
    whole_share float8, out ids bigint[], out scores real[]
) language plpgsql stable as $$
#variable_conflict use_variable
declare
    most_unsearched constant float8 := 0.25;  -- of the ranges. With more, one pass over the sketches is as quick
    sought constant uuid := tagrel._search_digest(set_id, direction, detail, whole_share);
    -- An image that scores no more than this may be missing from its home's shortlist.
    bar constant real := (select max(best_left_out) from tagrel.shortlists where digest = sought);
    current_stamps bigint[];
    unsearched bigint[];
    rest record;
begin
    if bar is null then
        return;
    end if;
    current_stamps := array(select stamp from tagrel._range_stamps where feature_set_id = set_id);
    unsearched := tagrel._unsearched_ranges(set_id, sought);
    if cardinality(unsearched) > greatest(most_unsearched * cardinality(current_stamps), 1) then
        return;
    end if;
    select array_agg(id), array_agg(score) into ids, scores from (
        select distinct listed.id, listed.score  -- two homes have a range while it moves
        from tagrel.shortlists s, unnest(s.ids, s.scores, s.stamps) listed (id, score, stamp)
        where s.digest = sought and listed.score > bar
          and (listed.stamp in (select unnest(current_stamps))) is true
          and (only_ids is null or listed.id in (select unnest(only_ids))) and listed.id not in (select unnest(left_out))
          and (select true from tagrel._images i where i.id = listed.id)
        order by 2 desc, 1 limit needed) best;
    if unsearched <> '{}' then
        select * into rest from tagrel._from_sketches(set_id, direction, needed, array(
            select id from unnest(unsearched) range, tagrel._ids_in_range(range) id
            where only_ids is null or id in (select unnest(only_ids))), left_out, detail, whole_share);
        select array_agg(id), array_agg(score) into ids, scores from (
            select * from unnest(ids || rest.ids, scores || rest.scores) together (id, score)
            where score > bar order by score desc, id limit needed) best;
    end if;
    if cardinality(ids) < needed and bar > '-Infinity' then
        select null, null into ids, scores;
    end if;
end $$;
