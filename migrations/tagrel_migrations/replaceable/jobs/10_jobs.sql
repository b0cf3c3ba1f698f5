-- How a job moves.
--
--   queued    A trigger or a step appends a row. Appending takes no lock and checks no uniqueness, so it never blocks
--             an application's write, and a change made while its job runs gets a job of its own.
--   running   _claim gives a batch a lease, folds its duplicates and counts the attempt. The lease holds while a live
--             row in tagrel.workers names it.
--   finished  The worker deletes the batch in the transaction that writes its results. With a lost lease there is
--             nothing to delete, and the worker writes nothing.
--   again     After an error or a lost lease, _give_back queues the batch again. It is then claimed in smaller
--             batches, until an image that kills its worker runs alone.
--   waiting   A job that did nothing wrong waits without using an attempt: for a machine's set-up, for a row that an
--             application has locked, or for an image's source to come back.
--   failed    After the last attempt, or at once for bad input, the job moves to tagrel.failed_jobs.
--
-- A job waits for the older jobs of the kinds in waits_for. Newer ones do not count, so a stream cannot starve it.
-- Nothing waits for `describe` during a head start, in which a long first import learns from the images that it has.

insert into tagrel.job_kinds (kind, precedence, subject, batch, waits_for) values
    ('follow',     0,  null,    1,    '{}'),  -- the subject of this and of 'compare' is an attachment
    ('read',       0,  null,    16,   '{}'),  -- its subject is a phrase
    ('forget',     1,  'image', 4096, '{}'),
    ('score',      2,  'image', 1024, '{}'),
    ('report',     3,  null,    1,    '{}'),
    ('release',    3,  null,    1,    '{train}'),
    ('sketch',     3,  null,    1,    '{}'),
    ('survey',     4,  null,    1,    '{describe,redescribe,train}'),
    -- Training goes before the ranges of a release, so that a judgment does not wait for the last one's release.
    ('name',       5,  'tag',   64,   '{}'),
    ('match',      5,  null,    1,    '{describe}'),
    ('train',      6,  'tag',   16,   '{describe,redescribe,match,survey,name}'),
    ('rescore',    7,  'range', 1,    '{}'),
    ('annotate',   7,  'range', 1,    '{}'),
    ('compare',    9,  null,    1,    '{}'),
    ('describe',   10, 'image', 16,   '{}'),
    ('redescribe', 11, 'image', 16,   '{}'),
    ('link',       12, 'image', 256,  '{}'),
    ('recheck',    13, null,    1,    '{}'),  -- its subject is the id of the image after which it goes on
    ('transcribe', 14, 'image', 16,   '{}')
on conflict (kind) do update set
    precedence = excluded.precedence, subject = excluded.subject, waits_for = excluded.waits_for;

-- Holds a named lock until the transaction ends. Unlike a session's lock, this works through PgBouncer.
create or replace function tagrel._lock(name text, shared boolean default false) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select case when shared then pg_advisory_xact_lock_shared(hashtext('tagrel'), hashtext(name))
        else pg_advisory_xact_lock(hashtext('tagrel'), hashtext(name)) end;
$$;

-- A transaction that has notified cannot be prepared. So where two-phase commit is on, dispatchers are left to poll.
create or replace function tagrel._wake_dispatchers() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select pg_notify('tagrel', '') where current_setting('max_prepared_transactions') = '0';
$$;

create or replace function tagrel._enqueue(
    kind text, subjects bigint[] default '{0}', urgent boolean default false, delay interval default '0'
) returns void language sql set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.jobs (kind, subject, urgent, run_after)
    select kind, subject, urgent, clock_timestamp() + delay from unnest(subjects) subject;
    select tagrel._wake_dispatchers() where cardinality(subjects) > 0;
$$;

create or replace function tagrel._any_bulk_job(kinds text[]) returns boolean
language sql stable set search_path = pg_catalog, pg_temp as $$
    select exists (select from tagrel.jobs where kind = any (kinds) and not urgent);
$$;

-- The id below which jobs of a kind may start.
create or replace function tagrel._horizon(k tagrel.job_kinds) returns bigint
language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce(min((select min(id) from tagrel.jobs where kind = awaited and urgent = lane)), 2 ^ 62)::bigint
    from unnest(k.waits_for) awaited, unnest('{t,f}'::boolean[]) lane
    where awaited <> 'describe' or not exists (select from tagrel.counters where name = 'head_start' and value = 1)
$$;

-- A collection gets one head start: when it has no model, some hundred vectors, and at least as many images to come.
create or replace function tagrel._begin_head_start() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    enough constant integer := 500;
begin
    if not exists (select from tagrel.counters where name = 'head_start') and not exists (select from tagrel.models)
        and exists (select from tagrel.vectors offset enough - 1)
        and exists (select from tagrel.jobs where kind = 'describe' offset enough)
    then
        insert into tagrel.counters values ('head_start', 1) on conflict do nothing;
        perform tagrel._enqueue('survey');
    end if;
end $$;

-- It ends with the first annotations, or when it turns out that there is nothing to learn yet.
create or replace function tagrel._end_head_start() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    update tagrel.counters set value = 0 where name = 'head_start' and value = 1 and (
        exists (select from tagrel.entries where state = 'active')
        or not (exists (select from tagrel.entries) or tagrel._any_bulk_job('{train}')));
$$;

-- The last batches of a training are smaller, so that the workers finish together. Each batch has a cost of its own, so
-- none is made tiny.
create or replace function tagrel._share_of_training() returns bigint
language sql stable set search_path = pg_catalog, pg_temp as $$
    select greatest(4, ceil(count(*) / (
        select greatest(count(*), 1.0) from tagrel.workers where lane = 'bulk' and expires_at > now())))
    from tagrel.jobs where kind = 'train' and lease is null
$$;

-- The next batch for a lane. Uploads are served newest first, so that a flood of single inserts cannot bury a fresh
-- one; the bulk lane works from the other end, on those that the uploads lane has left for a second. An urgent range is
-- no upload: it belongs to a short release, and only goes before the other ranges.
create or replace function tagrel._next_jobs(lane text) returns setof tagrel.jobs
language plpgsql stable set search_path = pg_catalog, pg_temp set enable_sort = off set enable_seqscan = off
set jit = off as $$
declare
    k tagrel.job_kinds;
    head tagrel.jobs;
    queue record;
    ready text := $sql$
        select * from tagrel.jobs
        where kind = $1 and urgent = $2 and id < $3 and lease is null and run_after <= $4
          and subject not in (select subject from tagrel.jobs where kind = $1 and lease is not null)
          and attempts = coalesce($5, attempts)
        order by id $sql$ || case lane when 'uploads' then 'desc' else 'asc' end || ' limit $6';
    due timestamptz;
begin
    for queue in
        select kinds, urgency, is_upload
        from tagrel.job_kinds kinds, unnest('{t,f}'::boolean[]) urgency,
            lateral (select urgency and kinds.subject is distinct from 'range') own (is_upload)
        where (is_upload or lane <> 'uploads')
          and (select true from tagrel.jobs j where j.kind = kinds.kind and j.urgent = urgency limit 1)
        order by is_upload desc, precedence, urgency desc
    loop
        k := queue.kinds;
        due := clock_timestamp();
        if queue.is_upload and lane = 'bulk' and exists (
            select from tagrel.workers w where w.lane = 'uploads' and w.expires_at > now()
        ) then
            due := due - interval '1 second';
        end if;
        execute ready into head using k.kind, queue.urgency, tagrel._horizon(k), due, null::integer, 1;
        continue when head.id is null;
        return query execute ready using k.kind, queue.urgency, tagrel._horizon(k), due, head.attempts,
            case when lane = 'uploads' and k.kind = 'describe' then 1
                when k.kind = 'train' and head.attempts = 0 then least(k.batch, tagrel._share_of_training())
                else greatest(k.batch >> (4 * head.attempts), 1) end;
        return;
    end loop;
end $$;

-- In place of a range's job, one of the next of its queue whose vectors this home holds in files, if there is any.
create or replace function tagrel._nearer_job(job_id bigint, home text) returns bigint
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    homes constant text[] := tagrel._homes();
    job constant tagrel.jobs := (select j from tagrel.jobs j where id = job_id);
begin
    if job.kind <> 'rescore' or cardinality(homes) < 2 then
        return job_id;
    end if;
    return coalesce((
        select next.id from (
            select id, subject from tagrel.jobs
            where kind = job.kind and urgent = job.urgent and id >= job_id and lease is null and attempts = 0
              and run_after <= clock_timestamp()
            order by id limit 64 * cardinality(homes)) next
        where home = (
            select tagrel._holder(tagrel._range_of(first_image), homes) from tagrel.ranges where id = next.subject)
        limit 1), job_id);
end $$;

create or replace function tagrel._claim(worker text)
returns table (lease uuid, kind text, subject bigint, urgent boolean, attempts integer, waits integer)
-- The queue changes faster than its statistics, so the plans are held to its indexes.
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
#variable_conflict use_column
declare
    token uuid := gen_random_uuid();
    worker_lane text := (select lane from tagrel.workers where name = worker);
    chosen bigint[];
    k tagrel.job_kinds;
    horizon bigint;
begin
    if worker_lane is null then
        return;
    end if;
    perform tagrel._lock('claim');
    select array_agg(id) into chosen from (
        select min(id) as id from tagrel._next_jobs(worker_lane) group by subject
    ) first_of_each;
    if cardinality(chosen) = 1 then
        chosen[1] := tagrel._nearer_job(chosen[1], (select home from tagrel.workers where name = worker));
    end if;
    update tagrel.workers set lease = case when chosen is not null then token end, woken_at = null where name = worker;
    if chosen is null then
        return;
    end if;
    update tagrel.job_kinds set started = started + cardinality(chosen)
    where kind = (select kind from tagrel.jobs where id = chosen[1]) returning * into k;
    horizon := tagrel._horizon(k);
    delete from tagrel.jobs where id = any (array(
        select twin.id from tagrel.jobs j, lateral (select * from tagrel.jobs where subject = j.subject offset 0) twin
        where j.id = any (chosen) and twin.kind = j.kind and twin.id <> j.id and twin.id < horizon
          and twin.lease is null));
    return query
        update tagrel.jobs set lease = token, attempts = attempts + 1, waiting_for = null where id = any (chosen)
        returning lease, kind, subject, urgent, attempts, waits;
end $$;

-- With `try_later`, the job comes back by itself after as long as it has been failing: from a minute to a day.
create or replace function tagrel._fail(
    job_ids bigint[], cause text, retryable boolean default false, try_later boolean default false
) returns void language sql set search_path = pg_catalog, pg_temp as $$
    with ended as (delete from tagrel.jobs where id = any (job_ids) returning *),
    earlier as (
        delete from tagrel.failed_jobs f using ended e where f.kind = e.kind and f.subject = e.subject returning f.*)
    insert into tagrel.failed_jobs (kind, subject, error, attempts, retryable, failing_since, retry_at)
    select kind, subject, cause, ended.attempts, _fail.retryable, coalesce(failing_since, now()),
        case when try_later then now() + least(greatest(now() - failing_since, '1 minute'), '1 day') end
    from ended left join earlier using (kind, subject);
$$;

-- These have waited in the queue before, and now get one try. Their failures stay listed until one succeeds.
create or replace function tagrel._retry_due_failures(waits_so_far integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with due as (
        update tagrel.failed_jobs set retry_at = null where ctid = any (array(
            select ctid from tagrel.failed_jobs where retry_at <= now() for update skip locked))
        returning kind, subject)
    insert into tagrel.jobs (kind, subject, waits) select kind, subject, waits_so_far from due;
$$;

-- `blame` is false when the batch did nothing wrong, as at a shutdown.
create or replace function tagrel._give_back(job_ids bigint[], cause text, blame boolean, delay interval)
returns void language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._fail(array(select id from tagrel.jobs where id = any (job_ids) and blame and attempts >= 5), cause);
    update tagrel.jobs
    set lease = null, error = cause, attempts = attempts - (not blame)::integer, run_after = clock_timestamp() + delay
    where id = any (job_ids);
$$;

create or replace function tagrel._wait(job_ids bigint[], awaited text, cause text, delay interval)
returns void language sql set search_path = pg_catalog, pg_temp as $$
    select tagrel._give_back(job_ids, cause, false, delay);
    update tagrel.jobs set waiting_for = awaited, waits = waits + (awaited = 'source')::integer
    where id = any (job_ids);
$$;

create or replace function tagrel._reclaim() returns integer
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    lost uuid[] := array(
        select distinct lease from tagrel.jobs j where lease is not null
        and not exists (select from tagrel.workers w where w.lease = j.lease and w.expires_at > now()));
    job_ids bigint[];
begin
    -- A frozen worker may be inside its transaction, holding rows.
    perform pg_terminate_backend(pid) from pg_stat_activity
    where usename = current_user and application_name in (select 'tagrel ' || unnest(lost));
    job_ids := array(select id from tagrel.jobs where lease = any (lost) for update skip locked);
    perform tagrel._give_back(job_ids, 'its worker died or stopped answering', true, '0');
    delete from tagrel.workers where name in (
        select name from tagrel.workers where expires_at < now() for update skip locked);
    return cardinality(job_ids);
end $$;

-- One row for each message to send. A lost message is sent again a second later.
create or replace function tagrel._workers_to_wake() returns setof text
language sql set search_path = pg_catalog, pg_temp as $$
    with idle as (
        select name, lane from tagrel.workers
        where lane <> 'search' and lease is null and expires_at > now()
          and coalesce(woken_at < now() - interval '1 second', true)),
    due as materialized (
        select lane from (select distinct lane from idle) lanes where exists (select from tagrel._next_jobs(lane)))
    update tagrel.workers set woken_at = now() where name in (
        select name from tagrel.workers where name in (select name from idle join due using (lane))
        for update skip locked)
    returning lane;
$$;
