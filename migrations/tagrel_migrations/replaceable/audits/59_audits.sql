-- What is public of audits, and how they keep up with judgments, uploads and models.
--
-- An audit is made of lists: the parts of its batches (57_batches.sql) and, if it is standing, its rounds
-- (58_rounds.sql). Whoever changes an audit holds the lock of its number.

-- Reading -------------------------------------------------------------------------------------------------------------

create or replace view tagrel.audit_queue as
select audit_id, image_key, tag from tagrel._audit_questions_due where answer_now is null order by audit_id, lot;
comment on view tagrel.audit_queue is 'The pairs to judge next, drawn at random. A row in judgments answers one.';

-- A pair that was proven is certified while its image is the same, and the one answer still says that it shows the tag.
create or replace view tagrel._proven_pairs as
with passed as materialized (select audit_id, listing, step from tagrel._audit_lists where state = 'certified')
select p.audit_id, p.listing, p.image_key, p.tag, p.probability,
    not lost and now.shown and p.tag_id not in (select id from tagrel._restricted) as is_certified,
    coalesce(now.verdict, p.answer) is false as is_rejected
from passed join tagrel._audit_pairs p using (audit_id, listing)
left join lateral (
    select shown, verdict from tagrel._answers a where a.image_id = p.image_id and a.name = p.name limit 1) now on true
where p.step <= passed.step;

create or replace view tagrel.certified as
select audit_id, image_key, tag, probability from tagrel._proven_pairs where is_certified;
comment on view tagrel.certified is
    'The suggestions that may be accepted unattended: at 95% confidence, each audit''s are as precise as it asked.';

create or replace view tagrel.audit_parts as
select l.audit_id, l.listing as part, l.batch, l.field, l.state, l.suggestions, s.threshold, s.pairs as above_threshold,
    cardinality(l.answers) as judged, (select avg(answer::integer)::real from unnest(l.answers) answer) as estimate
from tagrel._audit_lists l left join tagrel.audit_steps s using (audit_id, listing, step);
comment on view tagrel.audit_parts is
    'What each audit is made of: a part for each field of each batch, and each round of later suggestions (no batch).';

-- The figures come from joined subqueries, so that each is worked out once for an audit, and not for each row that
-- a caller joins to it. They are of the parts that are certified or, if none is, of those that were tried.
create or replace view tagrel.audits as
select a.id as audit_id, whole.state, answered.judged, measured.estimate,
    case when whole.is_certified then passed.low else unproven.low end as low,
    measured.threshold, passed.pairs, a.min_precision::real, tagrel.spelling(a.tag) as tag, a.field,
    whole.suggestions, measured.above_threshold, a.max_judgments, a.started_at, a.listed_at,
    a.standing, a.key_prefix, cardinality(a.among) as among, whole.waiting + gathered.pairs as waiting, whole.refused,
    a.matching
from tagrel.audit_records a
cross join lateral (
    select case
            when bool_or(state = 'open' and batch is not null) then 'open'
            when (array_agg(state order by part desc) filter (
                where batch is null and state in ('certified', 'refused') and above_threshold > 0
            ))[1] = 'refused' then 'drifted'
            when bool_or(state = 'certified' and above_threshold > 0) then 'certified'
            when bool_or(state = 'outdated') then 'outdated'
            else 'unreachable' end as state,
        bool_or(state = 'certified' and above_threshold > 0) is true as is_certified,
        coalesce(sum(suggestions), 0)::integer as suggestions,
        coalesce(sum(above_threshold) filter (where batch is null and state in ('open', 'waiting')), 0) as waiting,
        coalesce(sum(above_threshold) filter (where state = 'refused'), 0) as refused
    from tagrel.audit_parts where audit_id = a.id
) whole
left join lateral (
    select min(threshold) as threshold, sum(above_threshold)::integer as above_threshold,
        (sum(estimate::float8 * above_threshold) / sum(above_threshold))::real as estimate
    from tagrel.audit_parts where audit_id = a.id
      and case when whole.is_certified then state = 'certified' else batch is not null and state <> 'outdated' end
) measured on true
left join lateral (
    select (sum(tagrel._proven_precision(answers, pairs, parts)::float8 * pairs) / sum(pairs))::real as low
    from tagrel._audit_lists join tagrel.audit_steps using (audit_id, listing, step)
    where audit_id = a.id and not whole.is_certified and batch is not null and state <> 'outdated'
) unproven on true
left join lateral (
    select count(*) as judged
    from (select distinct image_id, tag_id from tagrel.audit_questions where audit_id = a.id) q
    join tagrel.images i on i.id = q.image_id join tagrel.tags t on t.id = q.tag_id
    where (select tagrel._verdict(i.id, t.name) from tagrel._judged_images where image_key = i.key limit 1) is not null
) answered on true
left join lateral (
    -- A proven step was chosen because it passed, so a higher bound from the same answers would not be valid. The pairs
    -- that have left without a no may all have been right, so the bound falls with them.
    select count(*) filter (where is_certified) as pairs, greatest(0, 1 - (1 - a.min_precision)
        * count(*) filter (where not is_rejected) / nullif(count(*) filter (where is_certified), 0))::real as low
    from tagrel._proven_pairs where audit_id = a.id
) passed on true
left join lateral (select count(*) as pairs from tagrel.audit_arrivals where audit_id = a.id) gathered on true;
comment on view tagrel.audits is
    'Each audit: open, certified, drifted, unreachable or outdated. estimate and low are of the pairs that it passed.';

create or replace view tagrel.audit_curve as
select l.audit_id, s.threshold, s.pairs, s.expected, coalesce(cardinality(s.answers), 0) as judged,
    (select avg(answer::integer)::real from unnest(s.answers) answer) as estimate, s.proven is true as proven,
    l.listing as part
from tagrel.audit_lists l, lateral (
    select * from tagrel.audit_steps left join tagrel._climb(l) using (step)
    where (audit_id, listing) = (l.audit_id, l.listing) offset 0) s
where l.batch is not null;
comment on view tagrel.audit_curve is
    'Precision against coverage: as the models expect it, and as the answers show it.';

-- Starting, renewing and dropping -------------------------------------------------------------------------------------

create or replace function tagrel.start_audit(
    min_precision double precision, tag text default null, field text default null, max_judgments integer default null,
    standing boolean default false, key_prefix text default null, among text[] default null, matching text[] default null
) returns integer language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
#variable_conflict use_variable
declare
    field_spelling text := (
        select min(r.field) from tagrel.relations r where tagrel.normalize_tag(r.field) = tagrel.normalize_tag(field));
    most_judgments constant integer := 10000;
    audit tagrel.audit_records;
    parts integer;
begin
    if (min_precision::real between 0.5 and 0.995::real) is not true then
        raise invalid_parameter_value using
            message = format('the precision must be from 0.5 to 0.995, such as 0.95, and not %L', min_precision);
    elsif max_judgments not between 10 and most_judgments then
        raise invalid_parameter_value using message = 'an audit may take from 10 to 10,000 judgments';
    elsif tag is not null and field is not null then
        raise invalid_parameter_value using message = 'an audit covers a tag or a field, not both';
    elsif standing and among is not null then
        raise invalid_parameter_value using
            message = 'a standing audit covers later uploads, which no list of keys has',
            hint = 'Choose its images by a key prefix.';
    elsif field is not null and field_spelling is null then
        raise no_data_found using message = format('there is no field %L', field), hint = '"tagrel fields" lists them.';
    elsif tag is not null and tagrel._name(tag) not in (select name from tagrel._active_models) then
        raise no_data_found using message = format('%L has no model, so it makes no suggestions', tag);
    end if;
    -- No report may run meanwhile, or its images would be in neither the first batch nor a round.
    perform tagrel._lock('feed') where standing;
    insert into tagrel.audit_records (min_precision, tag, field, max_judgments, standing, key_prefix, among, matching)
    values (min_precision, tag, field_spelling, most_judgments, standing is true, nullif(key_prefix, ''), among,
        tagrel._checked_conditions(nullif(matching, '{}')))
    returning * into audit;
    parts := (select count(distinct coalesce(c.field, '')) from tagrel._choices_for(audit) c where is_suggestion);
    if parts = 0 then
        raise object_not_in_prerequisite_state using message = 'there are no suggestions to audit',
            hint = 'A suggestion is an annotation that the owner did not write, and that nobody has judged.';
    end if;
    -- By default each part has enough judgments to meet 30 wrong pairs at the target precision. With fewer, it could
    -- succeed only if the true precision were far above the target.
    update tagrel.audit_records a
    set max_judgments = coalesce(max_judgments, least(parts * round(30 / (1 - min_precision)), most_judgments))
    where a.id = audit.id returning * into audit;
    perform tagrel._list_batches(audit, '{}', with_new_images => true);
    return audit.id;
end $$;
comment on function tagrel.start_audit is
    'Starts to find out which suggestions reach a precision, and with standing which later ones do. Returns its id.';

create or replace function tagrel._held_audit(audit_id integer) returns tagrel.audit_records
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    audit tagrel.audit_records;
begin
    perform tagrel._lock('audit ' || audit_id);
    select * into audit from tagrel.audit_records where id = audit_id;
    if not found then
        raise no_data_found using message = format('there is no audit %s', audit_id);
    end if;
    return audit;
end $$;

create or replace function tagrel.renew_audit(audit_id integer) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    audit constant tagrel.audit_records := tagrel._held_audit(audit_id);
begin
    perform tagrel._list_batches(audit, with_new_images => not audit.standing, replaced => array(
        select listing from tagrel._audit_lists l
        where l.audit_id = audit.id and batch is not null and state <> 'certified'));
    perform tagrel._open_round(audit, at_once => true);
end $$;
comment on function tagrel.renew_audit is
    'Extends an audit to today''s suggestions. What it certifies stays, and its answers still count.';

-- The answers of dropped audits go on to train models, unless that could make another audit's certificate lapse.
create or replace function tagrel._release_answers() returns void
language sql set search_path = pg_catalog, pg_temp as $$
    with released as (
        delete from tagrel.audit_questions
        where audit_id not in (select id from tagrel.audit_records) and not exists (
            select from tagrel._audit_lists l join tagrel.audit_records a on a.id = l.audit_id
            where l.state = 'certified' and not a.standing)
        returning image_id)
    select tagrel._resurvey(array(select distinct image_id from released));
$$;

create or replace function tagrel.drop_audit(audit_id integer) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._held_audit(audit_id);
    delete from tagrel.audit_records where id = audit_id;
    delete from tagrel.audit_pairs p where p.audit_id = drop_audit.audit_id;
    select tagrel._release_answers();
$$;
comment on function tagrel.drop_audit is
    'Deletes an audit and its certificate. Its answers stay, and train models once that can end no other certificate.';

-- Keeping up ----------------------------------------------------------------------------------------------------------

-- Whether an audit asked about this pair. Its judgment then trains no model, so it remains a fair test of the models.
create or replace function tagrel._answers_audit(image_key text, name text) returns boolean language sql stable as $$
    select exists (
        select from tagrel.audit_questions
        where image_id = (select id from tagrel.images where key = $1)
          and tag_id = (select id from tagrel.tags t where t.name = $2))
$$;

-- Takes an audit's lock if it is free. A judgment or a report never waits for it.
create or replace function tagrel._try_audit(audit_id integer) returns boolean language sql
return pg_try_advisory_xact_lock(hashtext('tagrel'), hashtext('audit ' || audit_id));

-- Weighs the lists in which an answer about one of these images has changed. A finished list looks only at the answers
-- that it holds, so it costs a judgment one look-up. Returns false if an audit was busy, and so left as it was.
create or replace function tagrel._follow_answers(image_ids bigint[]) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = off
set plan_cache_mode = force_generic_plan as $$
declare
    pair tagrel.audit_pairs;
    is_done boolean := true;
begin
    for pair in
        select p.* from unnest(image_ids) sought,
            lateral (select * from tagrel.audit_pairs where image_id = sought offset 0) p
        where lot is not null and (answer is not null or (audit_id, listing) in (
            select audit_id, listing from tagrel.audit_lists where outcome = 'open'))
        order by audit_id, listing
    loop
        continue when not exists (
            select from tagrel._audit_pairs
            where (audit_id, listing, image_id, tag_id) = (pair.audit_id, pair.listing, pair.image_id, pair.tag_id)
              and answer is distinct from answer_now);
        if tagrel._try_audit(pair.audit_id) then
            -- It may have been dropped or renewed before the lock was free.
            perform tagrel._weigh_list(audit_id, listing) from tagrel.audit_lists
            where (audit_id, listing) = (pair.audit_id, pair.listing);
        else
            is_done := false;
        end if;
    end loop;
    return is_done;
end $$;

-- This makes an answer count at once. What it cannot do is left to the report that every judgment causes: an audit may
-- be busy, and a transaction with an older snapshot cannot see other people's answers.
create or replace function tagrel._after_judging() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if exists (select from tagrel.audit_records) and current_setting('transaction_isolation') = 'read committed' then
        perform tagrel._follow_answers(array(
            select id from tagrel.images where key in (select image_key from written)));
    end if;
    return null;
end $$;

do $$
declare
    event record;
begin
    for event in select * from (values ('insert', 'new'), ('update', 'new'), ('delete', 'old')) events (name, side) loop
        execute format(
            'create or replace trigger audit_%1$s after %1$s on tagrel.judgments referencing %2$s table as written '
            'for each statement when (pg_trigger_depth() = 0) '  -- not for each image that an application deletes
            'execute function tagrel._after_judging()', event.name, event.side);
    end loop;
end $$;

-- Runs with each report of the change feed, for the images whose results may have changed. If an audit is busy, they
-- are noted again for the next report.
create or replace function tagrel._follow_results(image_keys text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    image_ids bigint[];
    audit tagrel.audit_records;
    is_done boolean;
begin
    if not exists (select from tagrel.audit_records) then
        return;
    end if;
    image_ids := array(select id from tagrel.images where key = any (image_keys));
    is_done := tagrel._follow_answers(
        image_ids || array(select image_id from tagrel._audit_questions_due where answer_now is not null));
    for audit in select * from tagrel.audit_records where standing order by id loop
        if not tagrel._try_audit(audit.id) then
            is_done := false;
        elsif exists (select from tagrel.audit_records where id = audit.id) then
            delete from tagrel.audit_arrivals a
            where audit_id = audit.id and cardinality(image_ids) < cardinality(image_keys)  -- some were deleted
              and not exists (select from tagrel.images where id = a.image_id);
            perform tagrel._gather_arrivals(audit, image_ids);
            perform tagrel._open_round(audit, at_once => false);
        end if;
    end loop;
    perform tagrel._note_images(image_keys) where not is_done;
end $$;

-- Runs after the catalogue has changed. That brings images into a standing audit's conditions, or takes them out, while
-- their results stay the same. So nothing else would have them reported.
create or replace function tagrel._follow_catalogue() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._note_images(array(
        select i.key from tagrel._images_matching(a.matching) matched join tagrel.images i on i.key = matched
        where not exists (select from tagrel.audit_pairs p where (p.audit_id, p.image_id) = (a.id, i.id))
        union
        select i.key from tagrel.audit_arrivals join tagrel.images i on i.id = image_id where audit_id = a.id))
    from tagrel.audit_records a where a.standing and a.matching is not null;
end $$;

-- Runs after a release. An open part of a batch has claimed nothing yet, so it moves on to the new models' suggestions.
-- It also runs when a restriction changes.
create or replace function tagrel._follow_models() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    audit tagrel.audit_records;
    replaced integer[];
begin
    if exists (select from tagrel.releases where state <> 'done') then
        return;
    end if;
    for audit in
        select * from tagrel.audit_records where id in (select audit_id from tagrel.audit_lists where outcome = 'open')
    loop
        continue when not tagrel._try_audit(audit.id);
        replaced := array(
            select listing from tagrel.audit_lists where audit_id = audit.id and outcome = 'open' and batch is not null
              and not model_ids <@ array(select model_id from tagrel._active_models where is_proposed));
        if replaced <> '{}' then
            perform tagrel._list_batches(audit, replaced, with_new_images => false);
        end if;
        perform tagrel._narrow_round(audit, l) from tagrel.audit_lists l
        where audit_id = audit.id and outcome = 'open' and batch is null order by listing;
    end loop;
    perform tagrel._release_answers();
end $$;

-- The lists that an upgrade has brought from an earlier release.
select tagrel._weigh_list(audit_id, listing) from tagrel.audit_lists where outcome is null;
