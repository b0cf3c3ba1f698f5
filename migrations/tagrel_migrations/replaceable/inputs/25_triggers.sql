-- Every change to an input table queues its work in the same transaction. A statement that touches a few images is
-- an upload and takes the reserved lane; a larger one is bulk work.

create or replace function tagrel._enqueue_images(kind text, image_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue(kind, image_ids, urgent => cardinality(image_ids) <= 20);
$$;

-- Says that these images' evidence may have changed. The delay gathers a burst of edits into one survey.
create or replace function tagrel._resurvey(image_ids bigint[], new_pixels boolean default false) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.unsurveyed_images select unnest(image_ids), new_pixels;
    select tagrel._enqueue('survey', delay => interval '1 second') where cardinality(image_ids) > 0;
$$;

create or replace function tagrel._forget(image_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    delete from tagrel.scores where image_id = any (image_ids);
    delete from tagrel.held_out_scores where image_id = any (image_ids);
    delete from tagrel.selections where image_id = any (image_ids);
    delete from tagrel.replaced_vectors where image_id = any (image_ids);
    delete from tagrel.failed_jobs
    where subject = any (image_ids) and kind in (select kind from tagrel.job_kinds where subject = 'image');
$$;

create or replace function tagrel._follow_images() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    repainted bigint[];
    regrouped bigint[];
    removed bigint[];
    files bigint[];  -- those that have lost a page or a scene
begin
    if tg_op = 'INSERT' then
        perform tagrel._enqueue_images('describe', array(select id from new_rows order by id));
    elsif tg_op = 'UPDATE' then
        -- It is planned each time. A plan that was kept from an update of one row would be quadratic for many.
        execute 'select array_agg(id) filter (where (n.uri, n.content) is distinct from (o.uri, o.content)), '
            'array_agg(id) filter (where n.item is distinct from o.item) from new_rows n join old_rows o using (id)'
        into repainted, regrouped;
        perform tagrel._enqueue_images('describe', coalesce(repainted, '{}'));
        -- Photos of one item vouch for each other, so what was learned from them apart is out of date.
        perform tagrel._resurvey(coalesce(regrouped, '{}'), new_pixels => true);
    else
        -- TRUNCATE is followed before it happens, while the ids can still be read.
        if tg_op = 'DELETE' then
            removed := array(select id from old_rows);
            files := array(select id from tagrel.images where id in (select file_id from old_rows));
            if files <> '{}' then
                perform tagrel._enqueue_images('score', files), tagrel._resurvey(files, new_pixels => true);
            end if;
        else
            removed := array(select id from tagrel.images);
        end if;
        perform tagrel._forget(removed);
        perform tagrel._enqueue('forget', removed);
    end if;
    return null;
end $$;

-- An image whose pixels have been read needs only its new vector, so a file that is out of reach cannot fail it.
create or replace function tagrel._enqueue_new_vectors(image_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._enqueue(kind, array_agg(id order by id), urgent => cardinality(image_ids) <= 20)
    from (
        select id, case
            when (select true from tagrel.descriptions where image_id = id)
                and (select true from tagrel.failed_jobs where subject = id and kind = 'describe' limit 1) is null
            then 'redescribe' else 'describe' end as kind
        from unnest(image_ids) id) jobs
    group by kind;
$$;

create or replace function tagrel._follow_evidence() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    keys text[] := '{}';
    image_ids bigint[];
    relatives bigint[];
    crowded text;
begin
    if tg_op in ('INSERT', 'UPDATE') then
        keys := array(select distinct image_key from new_rows);
    end if;
    if tg_op in ('UPDATE', 'DELETE') then
        keys := keys || array(select distinct image_key from old_rows);
    end if;
    if tg_op = 'TRUNCATE' then
        execute format('select array(select distinct image_key from tagrel.%I)', tg_table_name) into keys;
    end if;
    if cardinality(keys) = 0 then
        return null;
    end if;
    if tg_table_name = 'user_tags' and tg_op = 'INSERT' then
        select image_key into crowded from tagrel.user_tags where image_key in (select unnest(keys))
        group by image_key having count(*) > 1000 limit 1;
        if found then
            raise check_violation using message = format('image %L has more than 1,000 tags', crowded);
        end if;
    end if;
    if tg_table_name in ('clicks', 'search_results') and tg_op = 'TRUNCATE' then
        insert into tagrel.dropped_queries select query from tagrel.queries;
    elsif tg_table_name in ('clicks', 'search_results') and tg_op <> 'INSERT' then
        insert into tagrel.dropped_queries select distinct query from old_rows;
    end if;
    image_ids := array(select id from tagrel.images where key in (select unnest(keys)) order by id);
    if tg_table_name = 'user_vectors' then
        perform tagrel._enqueue_new_vectors(image_ids);
        return null;
    elsif tg_table_name in ('user_tags', 'judgments') then
        perform tagrel._enqueue_images('score', image_ids);  -- a written pair is stored however improbable it is
    end if;
    if tg_table_name = 'judgments' then
        relatives := tagrel._relatives_of(image_ids);
        perform tagrel._enqueue_images('score', relatives) where relatives <> '{}';
    end if;
    perform tagrel._resurvey(image_ids || relatives);
    return null;
end $$;

create or replace function tagrel._renew_judgment() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    new.id := nextval(pg_get_serial_sequence('tagrel.judgments', 'id'));
    if old.relevant and not new.relevant then
        new.box := null;
    end if;
    -- It is now the answer of whoever changed it, unless the statement says otherwise.
    if (new.reviewer, new.judged_at) is not distinct from (old.reviewer, old.judged_at) then
        new.judged_at := statement_timestamp();
        new.reviewer := coalesce(
            nullif(current_setting('tagrel.reviewer', true), ''), nullif(current_setting('role'), 'none'), session_user);
    end if;
    return new;
end $$;

create or replace trigger renew before update of relevant, box on tagrel.judgments
for each row execute function tagrel._renew_judgment();

-- A trigger with a transition table takes one event only.
do $$
declare
    followed record;
begin
    for followed in
        select * from (values
            ('images', '_follow_images()'),
            ('user_tags', '_follow_evidence()'),
            ('judgments', '_follow_evidence()'),
            ('user_vectors', '_follow_evidence()'),
            ('captions', '_follow_evidence()'),
            ('clicks', '_follow_evidence()'),
            ('search_results', '_follow_evidence()')
        ) tables (name, call), (values
            ('insert', 'after', 'referencing new table as new_rows'),
            ('update', 'after', 'referencing old table as old_rows new table as new_rows'),
            ('delete', 'after', 'referencing old table as old_rows'),
            ('truncate', 'before', '')
        ) events (event, moment, transition)
    loop
        execute format(
            'create or replace trigger follow_%1$s %2$s %1$s on tagrel.%3$I %4$s '
            'for each statement execute function tagrel.%5$s',
            followed.event, followed.moment, followed.name, followed.transition, followed.call);
    end loop;
end $$;
