-- Mirroring: making tagrel's images, owner tags and captions match rows of an attached table. Triggers, workers and
-- attach all write through these functions.

-- What tagrel holds of each attached row. Its row type is also the form in which an application's rows are handed over.
create or replace view tagrel._mirrored_rows as
select a.image_key, i.uri, i.content, i.owner, i.item, a.tags, a.titles
from tagrel.attached_images a join tagrel.images i on i.key = a.image_key;

-- A row carries its picture in a content column, so fewer of those fit in memory.
create or replace function tagrel._rows_at_once(root integer) returns integer
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
    select case when count(*) > 0 then 32 else 500 end
    from tagrel.attached_columns where attachment_id = root and role = 'content'
$$;

-- Whether this key is the old or the new key of a renaming that no worker has carried out yet. Nothing else may write
-- such an image in the meantime, or its judgments would end up on the wrong image.
create or replace function tagrel._awaits_renaming(a tagrel.attachments, image_key text) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    sought text := substr(image_key, length(a.key_prefix) + 1);
begin
    return exists (
        select from (select * from tagrel.noted_rows where row_key = sought or renamed_to = sought offset 0) notes
        where attachment_id = a.id and event = 'renamed');
end $$;

create or replace function tagrel._refuse_row(a tagrel.attachments, image_key text, cause text) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.failed_jobs (kind, subject, label, error, attempts)
    values ('attach', a.id, image_key, format('%s: %s', a.source, cause), 1);
$$;

create or replace function tagrel._clear_refusals(root integer, image_keys text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    delete from tagrel.failed_jobs where ctid = any (array(
        select f.ctid from unnest(image_keys) image_key, lateral (
            select ctid, kind, subject from tagrel.failed_jobs where label = image_key offset 0) f
        where kind = 'attach' and subject = root));
end $$;

-- Handles rows whose key an image already has. The row adopts the image if that came from the same table, has no
-- picture, or has the same picture. The other rows are recorded as failures, and their keys are returned.
create or replace function tagrel._adopt_images(a tagrel.attachments, given tagrel._mirrored_rows[]) returns text[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    other record;
    refused text[] := '{}';
begin
    for other in
        select i.key, link.attachment_id, coalesce(link.kept_from = a.source and not link.adopted, false) as was_ours,
            num_nonnulls(i.uri, i.content) = 0 or (i.uri, i.content) is not distinct from (r.uri, r.content) as agrees
        from unnest(given) r
        join tagrel.images i on i.key = r.image_key
        left join tagrel.attached_images link using (image_key)
        where link.attachment_id is distinct from a.id
    loop
        if other.attachment_id is null and (other.was_ours or other.agrees) then
            insert into tagrel.attached_images (image_key, attachment_id, adopted)
            values (other.key, a.id, not other.was_ours)
            on conflict (image_key) do update set attachment_id = a.id, kept_from = null, adopted = excluded.adopted;
        else
            refused := refused || other.key;
            perform tagrel._refuse_row(a, other.key, format('%s has this key; attach with a key_prefix',
                case when other.attachment_id is null then 'an image with another picture'
                    else 'another attached table' end));
        end if;
    end loop;
    return refused;
end $$;

-- Writes the rows' images, owner tags and captions. Owner tags and captions that did not come from the table stay. A
-- statement with nothing to write is not run, because it would still fire its table's trigger.
create or replace function tagrel._write_rows(a tagrel.attachments, given tagrel._mirrored_rows[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    due record;
begin
    select bool_or(was.image_key is null) as new_images,
        bool_or(was.image_key is not null and (was.uri, was.content, was.owner, was.item)
            is distinct from (r.uri, r.content, r.owner, r.item)) as changed_images,
        bool_or(not r.tags @> was.tags) as fewer_tags,
        bool_or(r.tags <> coalesce(was.tags, '{}')) as other_tags,
        bool_or(r.titles <> coalesce(was.titles, '{}')) as other_titles
    into due from unnest(given) r left join tagrel._mirrored_rows was using (image_key);
    if due.changed_images then
        update tagrel.images i set uri = r.uri, content = r.content, owner = r.owner, item = r.item from unnest(given) r
        where i.key = r.image_key
          and (i.uri, i.content, i.owner, i.item) is distinct from (r.uri, r.content, r.owner, r.item);
    end if;
    if due.new_images then
        with added as (
            insert into tagrel.images (key, uri, content, owner, item)
            select image_key, uri, content, owner, item from unnest(given) r
            where not exists (select from tagrel.attached_images where image_key = r.image_key)
            returning key)
        insert into tagrel.attached_images (image_key, attachment_id) select key, a.id from added;
    end if;
    if due.fewer_tags then
        delete from tagrel.user_tags u using unnest(given) r join tagrel.attached_images was using (image_key)
        where u.image_key = r.image_key and u.tag = any (was.tags) and u.tag <> all (r.tags)
          and not tagrel._is_given_elsewhere('table', r.image_key, 'tag', u.tag);
    end if;
    if due.other_tags then
        insert into tagrel.user_tags (image_key, tag, position)
        select image_key, tag, place from unnest(given) r, unnest(r.tags) with ordinality listed (tag, place)
        on conflict do nothing;
    end if;
    if due.other_titles then
        delete from tagrel.captions c using unnest(given) r join tagrel.attached_images was using (image_key)
        where c.image_key = r.image_key and c.text = any (was.titles) and c.text <> all (r.titles)
          and not tagrel._is_given_elsewhere('table', r.image_key, 'caption', c.text);
        insert into tagrel.captions (image_key, text)
        select distinct image_key, title from unnest(given) r, unnest(r.titles) title
        where not exists (select from tagrel.captions c where c.image_key = r.image_key and c.text = title);
    end if;
    if due.other_tags or due.other_titles then
        update tagrel.attached_images was set tags = r.tags, titles = r.titles from unnest(given) r
        where was.image_key = r.image_key and (was.tags, was.titles) <> (r.tags, r.titles);
    end if;
end $$;

-- Writes rows, and lists in `failures` those that tagrel cannot accept. A batch that fails is halved until the bad rows
-- stand alone. An error that is not a row's fault, such as a lock or a conflict, is raised.
create or replace function tagrel._mirror(root integer, given tagrel._mirrored_rows[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
-- Plans are cached, because planning would take longer than running. They are held to the indexes, so that a plan that
-- was made while the tables were small stays good as they grow.
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_hashjoin = off
set enable_mergejoin = off set jit = off as $$
declare
    a tagrel.attachments := (select a from tagrel.attachments a where id = root);
    image_keys text[] := array(select image_key from unnest(given));
    half integer := cardinality(given) / 2;
    left_out text[] := array(select key from unnest(image_keys) key where tagrel._awaits_renaming(a, key));
begin
    perform tagrel._clear_refusals(root, image_keys);
    begin
        left_out := left_out || tagrel._adopt_images(
            a, array(select r from unnest(given) r where image_key <> all (left_out)));
        perform tagrel._write_rows(a, array(select r from unnest(given) r where image_key <> all (left_out)));
    exception when data_exception or integrity_constraint_violation or program_limit_exceeded or cardinality_violation
    then
        if half > 0 then
            perform tagrel._mirror(root, given[:half]);
            perform tagrel._mirror(root, given[half + 1:]);
        else
            perform tagrel._refuse_row(
                a, image_keys[1], case when image_keys[1] is null then 'a row has no key' else sqlerrm end);
        end if;
    end;
end $$;

-- Writes the rows of a query, which may use `row_keys` as $1, and returns how many there were. It runs with the
-- caller's rights, so that attach can copy a table that tagrel's own role may not read.
create or replace function tagrel._mirror_query(root integer, query text, row_keys text[] default null) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    bytes_at_once constant bigint := 32 << 20;
    rows_at_once integer := tagrel._rows_at_once(root);
    r tagrel._mirrored_rows;
    batch tagrel._mirrored_rows[] := '{}';
    bytes bigint := 0;
    total bigint := 0;
begin
    for r in execute query using row_keys loop
        batch := batch || r;
        bytes := bytes + coalesce(octet_length(r.content), 0);
        total := total + 1;
        if cardinality(batch) = rows_at_once or bytes >= bytes_at_once then
            perform tagrel._mirror(root, batch);
            batch := '{}';
            bytes := 0;
        end if;
    end loop;
    perform tagrel._mirror(root, batch);
    return total;
end $$;

-- Deletes the images of rows that are gone. A row whose key has changed is not gone, and keeps its judgments.
create or replace function tagrel._unmirror(root integer, image_keys text[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    a tagrel.attachments := (select a from tagrel.attachments a where id = root);
begin
    perform tagrel._clear_refusals(root, image_keys);
    delete from tagrel.images where key = any (array(
        select image_key from tagrel.attached_images
        where image_key = any (image_keys) and attachment_id = root and not tagrel._awaits_renaming(a, image_key)));
end $$;

-- Whether some row had this key just before the note `before_note` was written or, with no note given, has it now.
create or replace function tagrel._is_occupied(a tagrel.attachments, sought text, before_note bigint default null)
returns boolean language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce(
        (select event = 'arrived' from (select * from tagrel.noted_rows where row_key = sought offset 0) notes
         where attachment_id = a.id and event <> 'changed' and coalesce(id < before_note, true)
         order by id desc limit 1),
        exists (select from tagrel.attached_images where image_key = a.key_prefix || sought and attachment_id = a.id))
$$;

-- Gives a row's image another key. Returns false if it has no image, or the key is taken or unfit to be one.
create or replace function tagrel._rename_image(a tagrel.attachments, old_key text, new_key text) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._clear_refusals(a.id, array[a.key_prefix || old_key]);
    update tagrel.images set key = a.key_prefix || new_key where key = (
        select image_key from tagrel.attached_images
        where image_key = a.key_prefix || old_key and attachment_id = a.id);
    return found;
exception when integrity_constraint_violation then
    return false;
end $$;

-- Moves the jobs that this transaction queued to the bulk lane. A table is copied in small batches, which would
-- otherwise be taken for uploads.
create or replace function tagrel._count_as_bulk() returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    update tagrel.jobs set urgent = false
    where kind in ('describe', 'score') and urgent and queued_at = now() and lease is null;
$$;

-- A picture's length and a piece from its middle, both of which PostgreSQL reads without fetching the rest.
create or replace function tagrel._glimpse(content bytea) returns bytea language sql immutable
return int4send(octet_length(content)) || substr(content, octet_length(content) / 2, 1024);

-- The keys, among these, whose image differs from its row or has a failure. Both sides are read in one snapshot.
create or replace function tagrel._differing_keys(a tagrel.attachments, row_keys text[], whole_pictures boolean)
returns text[] language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    compared text := '%1$s.image_key, %1$s.uri, %1$s.owner, %1$s.item, %1$s.tags, %1$s.titles, '
        || case when whole_pictures then '%1$s.content' else 'tagrel._glimpse(%1$s.content)' end;
    differing text[];
begin
    execute format($sql$
        select array(
            select row_key from unnest($1) row_key
            left join (%s) theirs on theirs.image_key = $2 || row_key
            left join lateral (
                select m.* from tagrel._mirrored_rows m join tagrel.attached_images using (image_key)
                where image_key = $2 || row_key and attachment_id = $3 offset 0) ours on true
            where (%s) is distinct from (%s)
               or (select true from tagrel.failed_jobs where label = $2 || row_key limit 1))
        $sql$, tagrel._keyed_rows_query(a.id), format(compared, 'theirs'), format(compared, 'ours'))
    into differing using row_keys, a.key_prefix, a.id;
    return differing;
end $$;
