-- Phrases for search_text. Only a worker has the image-text model, so a new phrase is a `read` job.

create or replace function tagrel._checked_phrase(set_id integer, phrase text) returns text
language plpgsql stable as $$
declare
    tidied text := btrim(regexp_replace(phrase, '\s+', ' ', 'g'));
begin
    if length(tidied) between 1 and 500 is not true then
        raise invalid_parameter_value using message = 'give a phrase of 1 to 500 characters, such as "dog on a beach"';
    elsif (select split_part(name, ':', 1) = 'vectors' from tagrel.feature_sets where id = set_id) then
        raise invalid_parameter_value using
            message = 'text search needs an image-text model, and this collection brings its own vectors',
            hint = 'Embed the phrase yourself, and give it to tagrel.search as phrase_vector.';
    end if;
    return tidied;
end $$;

-- Null until a worker has read it.
create or replace function tagrel._read_phrase(set_id integer, phrase text) returns real[]
language plpgsql stable as $$
declare
    tidied text := tagrel._checked_phrase(set_id, phrase);
    stored record;
begin
    select direction, refusal into stored from tagrel.phrases p where p.feature_set_id = set_id and p.phrase = tidied;
    if stored.refusal is not null then
        raise invalid_parameter_value using message = stored.refusal;
    end if;
    return stored.direction;
end $$;

create or replace function tagrel._direction_of_phrase(set_id integer, phrase text) returns float8[]
language plpgsql stable as $$
declare
    direction real[] := tagrel._read_phrase(set_id, phrase);
begin
    if direction is null then
        raise object_not_in_prerequisite_state using
            message = format('the phrase %L is new: run `call tagrel.read_text(%1$L)` first', phrase),
            hint = 'A worker then reads it, once.';
    end if;
    return direction;
end $$;

create or replace function tagrel._detail_of_phrase(set_id integer, phrase text) returns float8[]
language sql stable as $$
    select tagrel._unit(window_weights) from tagrel.phrases p
    where p.feature_set_id = set_id and p.phrase = tagrel._checked_phrase(set_id, $2)
$$;

-- Whether the phrase has been read. If not, a worker is asked to, and the oldest phrases make room.
create or replace function tagrel._ask_for_phrase(phrase text) returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
declare
    kept constant integer := 10000;
    set_id integer := tagrel._searched_set();
    tidied text := tagrel._checked_phrase(set_id, $1);
    phrase_id bigint;
begin
    if tagrel._read_phrase(set_id, tidied) is not null then
        return true;
    end if;
    insert into tagrel.phrases (feature_set_id, phrase) values (set_id, tidied) on conflict do nothing;
    if found then
        delete from tagrel.phrases where id <= (select id from tagrel.phrases order by id desc offset kept limit 1);
    end if;
    select id into phrase_id from tagrel.phrases where feature_set_id = set_id and phrase = tidied;
    if not exists (select from tagrel.jobs where subject = phrase_id and kind = 'read') then
        perform tagrel._enqueue('read', array[phrase_id], urgent => true);
    end if;
    return false;
end $$;

-- A worker sees the job only after a commit. A procedure that commits can have no settings, and no rights of its own.
create or replace procedure tagrel.read_text(phrase text, wait_seconds float8 default 60) language plpgsql as $$
declare
    deadline timestamptz := pg_catalog.clock_timestamp() + wait_seconds * interval '1 second';
begin
    while not tagrel._ask_for_phrase(phrase) loop
        commit;
        if pg_catalog.clock_timestamp() < deadline is not true then
            raise query_canceled using
                message = pg_catalog.format('no worker has read %L within %s seconds', phrase, wait_seconds),
                hint = 'It stays queued. Start workers with `tagrel worker`; `tagrel status` says what holds them up.';
        end if;
        perform pg_catalog.pg_sleep(0.05);
    end loop;
end $$;
comment on procedure tagrel.read_text is
    'Has a worker embed a new phrase for search_text, and waits for it. Call it outside a transaction.';
