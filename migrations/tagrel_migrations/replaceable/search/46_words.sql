-- Full-text search of the words in pictures, together with titles and captions. An image's texts are one document, so
-- a search may find one word in its title and another in its picture. A page has its file's captions too.

create or replace view tagrel.image_texts as
select i.key as image_key, r.text, i.id as image_id
from tagrel.readings r join tagrel._images i on i.id = r.image_id where r.text <> '';
comment on view tagrel.image_texts is 'The words that were read in a picture, a line for each of its lines.';

-- PostgreSQL's stemmer and stop words for the collection's language. In a language that it lacks, words stay as they are.
create or replace function tagrel._text_configuration() returns regconfig language sql stable as $$
    select coalesce((
        select c.oid from tagrel.settings s, pg_catalog.pg_ts_config c
        where s.name = 'language' and c.cfgnamespace = 'pg_catalog'::regnamespace and c.cfgname = '{
            "ar": "arabic", "ca": "catalan", "da": "danish", "de": "german", "el": "greek", "en": "english",
            "es": "spanish", "et": "estonian", "eu": "basque", "fi": "finnish", "fr": "french", "ga": "irish",
            "hi": "hindi", "hu": "hungarian", "hy": "armenian", "id": "indonesian", "it": "italian",
            "lt": "lithuanian", "nb": "norwegian", "ne": "nepali", "nl": "dutch", "nn": "norwegian", "no": "norwegian",
            "pt": "portuguese", "ro": "romanian", "ru": "russian", "sr": "serbian", "sv": "swedish", "ta": "tamil",
            "tr": "turkish", "yi": "yiddish"}'::jsonb ->> (s.value #>> '{}')
    )::regconfig, 'pg_catalog.simple')
$$;

-- A text as PostgreSQL's parser should see it. The parser knows case only in the database's locale, and takes
-- `total/vat` for a path and `ltd.london` for a host. So case is folded here, and punctuation becomes an underscore. That
-- separates words, and in a query asks for them side by side. So does a script without spaces, between its characters.
-- Latin letters lose their accents, which recognition often misses. Quotes and hyphens stay, as a query needs them.
create or replace function tagrel._plain_words(written text) returns text language plpgsql immutable strict as $$
declare
    folded text collate "und-x-icu" := tagrel.normalize_tag(written);
begin
    if octet_length(folded) > length(folded) then
        folded := normalize(regexp_replace(normalize(folded, nfd), '([a-z])[\u0300-\u036f]+', '\1', 'g'), nfc);
        folded := regexp_replace(folded, '[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]', '_\&_', 'g');
        folded := translate(folded, '“”„«»', '"""""');
    end if;
    return regexp_replace(folded, '(?!["-])[[:punct:]$+<=>^`|~\u00a2-\u00b1\u20a0-\u2bff]', '_', 'g');
end $$;

-- PostgreSQL refuses a document of more than a megabyte, so what follows the first 100,000 characters is not indexed.
create or replace function tagrel._document(configuration regconfig, written text) returns tsvector
language sql immutable as $$
    select to_tsvector(configuration, translate(left(tagrel._plain_words(coalesce(written, '')), 100000), '-', '_'))
$$;

-- Words, "a phrase", `or`, and -excluded words, as web search engines take them.
create or replace function tagrel._sought_words(words text) returns tsquery
language plpgsql stable strict set client_min_messages = warning as $$
begin
    if length(words) > 500 or words !~ '\S' then
        raise invalid_parameter_value using message = 'give words of 1 to 500 characters, such as "gas bill"';
    end if;
    return websearch_to_tsquery(
        tagrel._text_configuration(), regexp_replace(tagrel._plain_words(words), '(?<=\S)-', '_', 'g'));
end $$;

create or replace view tagrel._texts as
select i.id, captioned, seen
from tagrel.images i,
    lateral (
        select string_agg(text, E'\n' order by text) from tagrel.captions
        where image_key = any (array[i.key, (select key from tagrel.images where id = i.file_id)])) c (captioned),
    lateral (select max(text) from tagrel.readings where image_id = i.id and text <> '') r (seen);

-- Brings these images' rows into line with their texts. A word in a caption weighs more than one in the picture.
create or replace function tagrel._index_words(image_ids bigint[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    configuration constant regconfig := tagrel._text_configuration();
    with_pages constant bigint[] := image_ids || array(select id from tagrel.images where file_id = any (image_ids));
begin
    with present as materialized (
        select id, setweight(tagrel._document(configuration, captioned), 'A') || tagrel._document(configuration, seen)
            as words
        from tagrel._texts where id = any (with_pages) and num_nonnulls(captioned, seen) > 0),
    gone as (
        delete from tagrel.searched_words
        where image_id = any (array(select unnest(with_pages) except select id from present)))
    insert into tagrel.searched_words
    select id, words from present
    where words is distinct from (select words from tagrel.searched_words where image_id = id) order by id
    on conflict (image_id) do update set words = excluded.words;
end $$;

-- The images whose texts match, of the candidates if there are any.
create or replace function tagrel._holding(sought tsquery, candidates bigint[]) returns bigint[]
language plpgsql stable set enable_bitmapscan = on as $$
declare
    with_pages constant bigint[] := candidates || array(select id from tagrel.images where file_id = any (candidates));
begin
    return array(
        select image_id from tagrel.searched_words
        where words @@ sought and (candidates is null or image_id in (select unnest(with_pages))));
end $$;

-- The best of the images that match, with each file once. The score grows with how often and how close together the
-- words occur, and falls with the length of the text.
create or replace function tagrel._best_by_words(
    sought tsquery, matching bigint[], left_out bigint[], max_rows integer, skip_rows integer
) returns table (image_id bigint, image_key text, score real) language plpgsql stable as $$
declare
    by_logarithm_of_length constant integer := 1;
begin
    return query
        select * from (
            select distinct on (coalesce(i.file_id, i.id)) i.id, i.key, ts_rank(w.words, sought, by_logarithm_of_length)
            from tagrel.searched_words w join tagrel._images i on i.id = w.image_id
            where w.image_id = any (matching) and w.image_id not in (select unnest(left_out))
            order by coalesce(i.file_id, i.id), 3 desc, 1) best_of_each_file
        order by 3 desc, 1 limit max_rows offset skip_rows;
end $$;

-- An image's captions and then its picture's text, line by line. A paragraph is cut into lines between its words.
create or replace function tagrel._lines_of(image_id bigint) returns setof text language sql stable as $$
    select btrim(piece[1])
    from tagrel._texts, regexp_matches(concat_ws(E'\n', captioned, seen), '[^\n]{1,120}[^[:space:]]*', 'g') piece
    where id = $1
$$;

-- The first line that matches by itself, or else the one that has the most of the words.
create or replace function tagrel._matching_line(image_id bigint, sought tsquery) returns text
language plpgsql stable strict as $$
declare
    configuration constant regconfig := tagrel._text_configuration();
    any_word constant tsquery := regexp_replace(querytree(sought), ' (&|<->|<\d+>) ', ' | ', 'g');
    line text;
    words tsvector;
    best_line text;
    best_score real := 0;
begin
    for line in select * from tagrel._lines_of(image_id) loop
        words := tagrel._document(configuration, line);
        continue when not words @@ any_word;
        if words @@ sought then
            return line;
        elsif ts_rank(words, any_word) > best_score then
            select line, ts_rank(words, any_word) into best_line, best_score;
        end if;
    end loop;
    return best_line;
end $$;
