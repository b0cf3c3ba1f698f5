-- How an audit proceeds.
--
-- An audit lists the suggestions in its scope, and gives each a lot: a random number that fixes the order in which
-- pairs are asked about. It also fixes a ladder of probability thresholds. A step of the ladder is all the pairs that
-- reach its threshold, so each step contains the stricter ones.
--
-- The steps are tested in turn, starting with the strictest; this is called the climb. A step is tested on its own
-- pairs in the order of their lots, so most answers serve many steps. The climb ends at the first step that cannot be
-- proven. To certify too much, it would have to pass the first step whose precision is too low, and that one test errs
-- with a chance of 5% at most. So trying many thresholds costs no confidence. This is the fixed sequence of "Learn then
-- Test", Angelopoulos et al.
--
-- No state is stored: it is worked out from the judgments whenever it is read. An audit is
--   open         while its climb needs answers.
--   certified    when the climb has ended, and at least one step is proven.
--   unreachable  when the climb has ended, and not even the first step is proven.
--   outdated     when the climb has ended and one of its models is out of service, or when no step is proven and some
--                of the drawn images have been deleted or changed.

-- Listing -------------------------------------------------------------------------------------------------------------

-- The suggestions in an audit's scope. A pair that was in its last listing stays eligible even if it has been judged
-- since. Otherwise a renewal would draw from a list that the answers themselves had changed.
create or replace function tagrel._suggestions_for(audit tagrel.audit_records)
returns table (image_id bigint, tag_id integer, probability real, revision bigint) language sql stable as $$
    select s.image_id, s.tag_id, a.stored, v.revision
    from tagrel.selections s
    join tagrel._active_models m using (tag_id)
    join tagrel._people said using (image_id)
    cross join tagrel._pair(said, m.name, m.entry_id) a
    join tagrel.vectors v on v.image_id = s.image_id
        and v.feature_set_id = (select id from tagrel.feature_sets where state = 'active')
    where (audit.tag is null or m.name = (select tagrel._name(audit.tag)))
      and (audit.field is null or m.field = audit.field)
      and a.stored is not null and (exists (
            select from tagrel.audit_pairs p
            where (p.audit_id, p.listing, p.image_id, p.tag_id) = (audit.id, audit.listing, s.image_id, s.tag_id))
        or (a.shown and a.source = 'model'))
$$;

-- Lists an audit's pairs and steps afresh, and returns how many pairs there are.
create or replace function tagrel._list_audit(listed_id integer) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    -- The first step holds an eighth of the pairs. A stricter step would use up answers, few of which serve the later
    -- steps. The first step is also large enough to allow five wrong pairs, so that a few unlucky ones cannot fail it.
    -- Each later step has 8% more pairs than the one before.
    first_share constant numeric := 1 / 8.0;
    first_wrong_pairs constant integer := 5;
    growth constant numeric := 1.08;
    audit tagrel.audit_records;
    listed bigint;
begin
    select * into strict audit from tagrel.audit_records where id = listed_id for update;
    perform tagrel._note_audit_questions();
    delete from tagrel.audit_steps where audit_id = audit.id;
    with ranked as (
        select s.*, count(*) over () as total, rank() over (order by probability desc) as place,  -- ties share a step
            hashtextextended(concat_ws(' ', audit.seed, image_id, tag_id), 0) / 2 ^ 64 + 0.5 as lot
        from tagrel._suggestions_for(audit) s
    ), stepped as (
        select *, greatest(0, ceil(
            ln(place / greatest(total * first_share, first_wrong_pairs / (1 - audit.min_precision))::float8)
            / ln(growth::float8))) as step
        from ranked
    ), steps as (
        insert into tagrel.audit_steps
        select audit.id, step, min(probability), sum(count(*)) over so_far,
            sum(sum(probability::float8)) over so_far / sum(count(*)) over so_far,
            (1.2 * audit.max_judgments + 20) / sum(count(*)) over so_far  -- enough lots for all of its judgments
        from stepped group by step window so_far as (order by step)
        returning step, last_lot)
    insert into tagrel.audit_pairs
    select audit.id, audit.listing + 1, image_id, tag_id, step, probability, revision,
        case when lot <= last_lot then lot end
    from stepped join steps using (step);
    get diagnostics listed = row_count;
    delete from tagrel.audit_pairs where audit_id = audit.id and listing = audit.listing;
    update tagrel.audit_records set listing = listing + 1, listed_at = now(), lapsed = false, model_ids = array(
        select model_id from tagrel._active_models
        where tag_id in (select tag_id from tagrel.audit_pairs where audit_id = audit.id))
    where id = audit.id;
    return listed;
end $$;

-- Climbing ------------------------------------------------------------------------------------------------------------

create or replace function tagrel._verdict(image_id bigint, name text) returns boolean
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (select verdict from tagrel._people p, tagrel._pair(p, $2, null) where p.image_id = $1);
end $$;

-- A pair is lost when its image is deleted or has other pixels. It then counts as wrong, and is not certified.
create or replace view tagrel._audit_pairs as
select p.*, i.key as image_key, t.spelling as tag, i.key is null as lost,
    case when i.key is null then false
        else (select tagrel._verdict(p.image_id, t.name) from tagrel.judgments where image_key = i.key limit 1)
    end as answer,
    -- Its owner may have written another value of the field since.
    (select a.shown from tagrel._answers a where a.image_id = p.image_id and a.name = t.name) as shown
from tagrel.audit_pairs p
left join tagrel.tags t on t.id = p.tag_id
left join lateral (
    select key from tagrel._images i join tagrel.vectors v on v.image_id = i.id
    where i.id = p.image_id and v.revision = p.revision limit 1) i on true;

create or replace view tagrel._audit_answers as
select distinct audit_id, listing, image_id, tag_id
from tagrel.audit_questions q join tagrel.images i on i.id = q.image_id join tagrel.tags t on t.id = q.tag_id
where (select tagrel._verdict(i.id, t.name) from tagrel.judgments where image_key = i.key limit 1) is not null;

-- One row for each step that is proven, and one for the first that is not. A step counts only the answers before its
-- first unanswered pair, so skipping hard cards gains nothing. `lot_needed` is the lot up to which the step needs
-- answers even if all of them are yes. It is null for a step that is proven or given up.
create or replace function tagrel._climb(climbed_id integer)
returns table (step integer, answers boolean[], lost boolean, proven boolean, lot_needed double precision)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    -- A step is given up when its evidence has fallen to a tenth. It still gets 40 answers first, so that the audit can
    -- report what precision there is.
    hopeless constant float8 := 0.1;
    fewest_answers constant integer := 40;
    audit tagrel.audit_records := (select a from tagrel.audit_records a where id = climbed_id);
    drawn record;
    rung tagrel.audit_steps;
    own record;
    too_many integer;
    needed integer;
    weighed record;
begin
    select array_agg(step) as steps, array_agg(lot) as lots, array_agg(answer) as answers, bool_or(lost) as lost
    into drawn from (
        select step, lot, answer, lost from tagrel._audit_pairs where audit_id = audit.id and lot is not null order by lot
    ) p;
    lost := drawn.lost;
    for rung in select * from tagrel.audit_steps where audit_id = audit.id order by step loop
        select array_agg(answer) as answers, array_agg(lot) as lots into own from (
            select * from (
                select unnest(drawn.steps) as step, unnest(drawn.lots) as lot, unnest(drawn.answers) as answer) p
            where step <= rung.step and lot <= rung.last_lot limit audit.max_judgments) in_order;
        step := rung.step;
        answers := own.answers[1:coalesce(array_position(own.answers, null) - 1, audit.max_judgments)];
        too_many := floor(rung.pairs * (1 - audit.min_precision)) + 1;
        weighed := tagrel._weigh_answers(_climb.answers, rung.pairs, too_many);
        proven := weighed.refuted_at is not null;
        if not _climb.proven then
            needed := case when weighed.evidence > hopeless then
                (tagrel._weigh_answers(array_replace(own.answers, null, true), rung.pairs, too_many)).refuted_at end;
            needed := coalesce(needed, least(fewest_answers, cardinality(own.lots)));
            lot_needed := case when needed > cardinality(_climb.answers) then own.lots[needed] end;
        end if;
        return next;
        exit when not _climb.proven;
    end loop;
end $$;

-- An audit's state. `step` is the last step that is proven or, if none is, the first step. An open audit is asking
-- about `asking_step`, and may ask for `allowance` more judgments.
create or replace function tagrel._audit_standing(
    audit tagrel.audit_records, out state text, out step integer, out answers boolean[], out proven boolean,
    out asking_step integer, out lot_needed double precision, out allowance integer
) language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    replaced boolean := not audit.model_ids <@ array(select model_id from tagrel._active_models);
    rung record;
    lost boolean := false;
begin
    if not (replaced and audit.lapsed) then
        for rung in select * from tagrel._climb(audit.id) loop
            if rung.proven or step is null then
                select rung.step, rung.answers, rung.proven into step, answers, proven;
            end if;
            select rung.step, rung.lot_needed, rung.lost into asking_step, lot_needed, lost;
        end loop;
    end if;
    if lot_needed is not null then
        select audit.max_judgments - count(*) into allowance
        from tagrel._audit_answers where audit_id = audit.id and listing = audit.listing;
    end if;
    state := case
        when allowance > 0 then 'open'
        when replaced then 'outdated'
        when proven then 'certified'
        when lost then 'outdated'
        else 'unreachable' end;
end $$;

-- The pairs to ask about: first those that the current step needs, and then those that the next three steps will
-- probably need, so that reviewers do not run out of cards.
create or replace view tagrel._audit_questions_due as
with asking as materialized (
    select a.id, now.* from tagrel.audit_records a, tagrel._audit_standing(a) now where now.state = 'open')
select p.* from asking, lateral (
    select * from tagrel._audit_pairs
    where audit_id = asking.id and lot <= lot_needed and step <= asking_step + 3 and answer is null
    order by step > asking_step, lot limit least(allowance, 24)) p;

-- Records which pairs are in the queue. This runs just before anything changes the queue. So a judgment is recognised
-- as an audit's answer, and kept out of training, even if it arrives after its pair has left the queue.
create or replace function tagrel._note_audit_questions() returns void
language sql set search_path = pg_catalog, pg_temp set jit = off as $$
    insert into tagrel.audit_questions
    select audit_id, listing, image_id, tag_id from tagrel._audit_questions_due due
    where not exists (
        select from tagrel.audit_questions q
        where (q.audit_id, q.image_id, q.tag_id) = (due.audit_id, due.image_id, due.tag_id));
$$;

-- What is public ------------------------------------------------------------------------------------------------------

create or replace view tagrel.audit_queue as
select audit_id, image_key, tag from tagrel._audit_questions_due order by audit_id, lot;
comment on view tagrel.audit_queue is 'The pairs to judge next, drawn at random. A row in judgments answers one.';

create or replace view tagrel.certified as
with passed as materialized (
    select a.id, a.listing, now.step from tagrel.audit_records a, tagrel._audit_standing(a) now
    where now.state = 'certified')
select p.audit_id, p.image_key, p.tag, p.probability
from passed join tagrel._audit_pairs p on (p.audit_id, p.listing) = (passed.id, passed.listing)
where p.step <= passed.step and not p.lost and p.shown;
comment on view tagrel.certified is
    'The suggestions that may be accepted unattended: at 95% confidence, each audit''s are as precise as it asked.';

-- The figures come from joined subqueries, so that each is worked out once for an audit, and not for each row that
-- a caller joins to it.
create or replace view tagrel.audits as
select a.id as audit_id, now.state, answered.judged, measured.estimate, measured.low,
    s.threshold, passed.pairs, a.min_precision::real, tagrel.spelling(a.tag) as tag, a.field,
    (select coalesce(max(pairs), 0) from tagrel.audit_steps where audit_id = a.id) as suggestions,
    s.pairs as above_threshold, a.max_judgments, a.started_at, a.listed_at
from tagrel.audit_records a
cross join tagrel._audit_standing(a) now
left join tagrel.audit_steps s on s.audit_id = a.id and s.step = now.step and now.state <> 'outdated'
left join lateral (
    select (select avg(answer::integer)::real from unnest(now.answers) answer) as estimate,
        -- A proven step was chosen because it passed, so a higher bound from the same answers would not be valid.
        case when now.proven then a.min_precision::real else tagrel._proven_precision(now.answers, s.pairs) end as low
    where s.step is not null offset 0
) measured on true
left join lateral (
    select count(distinct (image_id, tag_id)) as judged from tagrel._audit_answers where audit_id = a.id
) answered on true
left join lateral (
    select count(*) as pairs from tagrel._audit_pairs p
    where now.state = 'certified' and p.audit_id = a.id and p.step <= now.step and not p.lost and p.shown
) passed on true;
comment on view tagrel.audits is
    'Each audit: open, certified, unreachable or outdated. estimate and low are of the pairs that reach threshold.';

create or replace view tagrel.audit_curve as
select a.id as audit_id, s.threshold, s.pairs, s.expected, coalesce(cardinality(s.answers), 0) as judged,
    (select avg(answer::integer)::real from unnest(s.answers) answer) as estimate, s.proven is true as proven
from tagrel.audit_records a, lateral (
    select * from tagrel.audit_steps left join tagrel._climb(a.id) using (step) where audit_id = a.id offset 0) s;
comment on view tagrel.audit_curve is 'Precision against coverage: as the models expect it, and as the answers show it.';

create or replace function tagrel.start_audit(
    min_precision double precision, tag text default null, field text default null, max_judgments integer default null
) returns integer language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    field_spelling text := (
        select min(r.field) from tagrel.relations r where tagrel.normalize_tag(r.field) = tagrel.normalize_tag(field));
    started integer;
begin
    if (min_precision::real between 0.5 and 0.995::real) is not true then
        raise invalid_parameter_value using
            message = format('the precision must be from 0.5 to 0.995, such as 0.95, and not %L', min_precision);
    elsif max_judgments not between 10 and 10000 then
        raise invalid_parameter_value using message = 'an audit may take from 10 to 10,000 judgments';
    elsif tag is not null and field is not null then
        raise invalid_parameter_value using message = 'an audit covers a tag or a field, not both';
    elsif field is not null and field_spelling is null then
        raise no_data_found using message = format('there is no field %L', field), hint = '"tagrel fields" lists them.';
    elsif tag is not null and tagrel._name(tag) not in (select name from tagrel._active_models) then
        raise no_data_found using message = format('%L has no model, so it makes no suggestions', tag);
    end if;
    insert into tagrel.audit_records (min_precision, tag, field, max_judgments)
    -- By default there are enough judgments to meet 30 wrong pairs at the target precision. With fewer, an audit could
    -- succeed only if the true precision were far above the target.
    values (min_precision, tag, field_spelling, coalesce(max_judgments, round(30 / (1 - min_precision))))
    returning id into started;
    if tagrel._list_audit(started) = 0 then
        raise object_not_in_prerequisite_state using message = 'there are no suggestions to audit',
            hint = 'A suggestion is an annotation that the owner did not write, and that nobody has judged.';
    end if;
    return started;
end $$;
comment on function tagrel.start_audit is
    'Starts to find out which suggestions of a tag, of a field or of all reach a precision. Returns the audit''s id.';

create or replace function tagrel._known_audit(audit_id integer) returns integer
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform from tagrel.audit_records where id = audit_id for update;
    if not found then
        raise no_data_found using message = format('there is no audit %s', audit_id);
    end if;
    return audit_id;
end $$;

create or replace function tagrel.renew_audit(audit_id integer) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._list_audit(tagrel._known_audit(audit_id));
$$;
comment on function tagrel.renew_audit is
    'Lists today''s suggestions for an audit. Its answers still count, so it asks only about what has changed.';

create or replace function tagrel.drop_audit(audit_id integer) returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
    select tagrel._known_audit(audit_id);
    delete from tagrel.audit_records where id = audit_id;
    delete from tagrel.audit_pairs p where p.audit_id = drop_audit.audit_id;
    with asked as (delete from tagrel.audit_questions q where q.audit_id = drop_audit.audit_id returning image_id)
    select tagrel._resurvey(array(select distinct image_id from asked));
$$;
comment on function tagrel.drop_audit is 'Deletes an audit and its certificate. Its answers stay, and now train models.';

-- Keeping up ----------------------------------------------------------------------------------------------------------

create or replace function tagrel._before_judging() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._note_audit_questions() where exists (select from tagrel.audit_records);
    return null;
end $$;

create or replace trigger note_audit_questions before insert or update or delete on tagrel.judgments
for each statement when (pg_trigger_depth() = 0)  -- not for each image that an application deletes
execute function tagrel._before_judging();

-- Whether an audit asked about this pair. Its judgment then trains no model, so it remains a fair test of the models.
create or replace function tagrel._answers_audit(image_key text, name text) returns boolean language sql stable as $$
    select exists (
        select from tagrel.audit_questions
        where image_id = (select id from tagrel.images where key = $1)
          and tag_id = (select id from tagrel.tags t where t.name = $2))
$$;

-- Runs after a release, for the audits whose models were replaced. An open audit has claimed nothing yet, so it lists
-- the new models' suggestions. Any other audit lapses.
create or replace function tagrel._follow_models() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    audit tagrel.audit_records;
begin
    for audit in
        select * from tagrel.audit_records
        where not lapsed and not model_ids <@ array(select model_id from tagrel._active_models)
          and not exists (select from tagrel.releases where state <> 'done')
        for update skip locked
    loop
        if (tagrel._audit_standing(audit)).state = 'open' then
            perform tagrel._list_audit(audit.id);
        else
            update tagrel.audit_records set lapsed = true where id = audit.id;
        end if;
    end loop;
end $$;
