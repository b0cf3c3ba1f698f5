-- How a standing audit proves what arrives later.
--
-- New suggestions gather, whether they come from uploads or from a retrained model. When there are enough, the surer of
-- them become a round: a list with one step, of which a few pairs are drawn. Which pairs a round holds and how many it
-- checks are fixed before its lots are drawn. So the rules for choosing them affect how much is certified, and never
-- whether the claim is true. The rounds of a run are proven together, by the second test in 56_sequential_test.sql.
--
-- A round's outcome is
--   open    while it needs answers, or an earlier round does.
--   passed  when its answers raise no alarm, but those of its run are not yet a proof, or leave some suspicion.
--   proven  when they are a proof. That certifies it, and the rounds that passed before it.
--   failed  when its answers raise the alarm. That refuses it, and the rounds that passed before it. The next round
--           begins a new run, which has to prove itself from nothing.

-- Gathering -----------------------------------------------------------------------------------------------------------

-- Each list with what became of it. Only an audit that is not standing lapses with its models.
create or replace view tagrel._audit_lists as
select l.*, case
        when l.outcome = 'open' then 'open'
        when l.batch is null then coalesce((
            select case outcome when 'proven' then 'certified' when 'failed' then 'refused' end
            from tagrel.audit_lists later
            where later.audit_id = l.audit_id and listing >= l.listing and batch is null and outcome <> 'passed'
            order by listing limit 1), 'waiting')
        when not a.standing and not l.model_ids <@ array(select model_id from tagrel._active_models) then 'outdated'
        when l.outcome = 'proven' then 'certified'
        when l.outcome = 'incomplete' then 'outdated'
        else 'unreachable' end as state
from tagrel.audit_lists l join tagrel.audit_records a on a.id = l.audit_id;

-- Replaces what the audit has gathered of these images. A pair that it has passed over or refused gets another chance
-- only when its probability has changed.
create or replace function tagrel._gather_arrivals(audit tagrel.audit_records, image_ids bigint[]) returns void
language sql set search_path = pg_catalog, pg_temp set jit = off as $$
    delete from tagrel.audit_arrivals where audit_id = audit.id and image_id = any (image_ids);
    insert into tagrel.audit_arrivals
    select audit.id, image_id, tag_id, probability, revision from tagrel._choices_for(audit) c
    where image_id = any (image_ids) and is_suggestion and (
        select true from tagrel.audit_pairs p join tagrel._audit_lists l using (audit_id, listing)
        where (p.audit_id, p.image_id, p.tag_id, p.revision) = (audit.id, c.image_id, c.tag_id, c.revision)
          and (p.probability = c.probability or l.state in ('open', 'waiting')
              or (l.state = 'certified' and p.step <= l.step))
        limit 1) is null;
$$;

-- The share of wrong pairs to aim at in the round after `last`. A run counts as if all its pairs had been checked at
-- the latest rate. If the target allows x wrong ones among those checks, a proof can bear about x - sqrt(10 x).
-- The aim takes twice that 10, to leave room for bad luck, and spreads what is left over the coming checks.
create or replace function tagrel._error_to_aim_at(last tagrel.audit_rounds, allowed double precision)
returns double precision language plpgsql immutable as $$
declare
    allowed_ahead constant float8 := 40;
    checks constant float8 := coalesce((last.run).pairs * last.checks::float8 / nullif(last.pairs, 0), 0);
    wrong constant float8 := coalesce(checks * (last.run).wrong / nullif((last.run).answers, 0), 0);
    x constant float8 := checks * allowed + allowed_ahead;
begin
    return allowed * least(greatest((x - sqrt(20 * x) - wrong) / allowed_ahead, 0.4), 0.8);
end $$;

-- The gathered pairs, and whether each is taken into a round: the surest are, until their mean error reaches the aim.
-- The latest answers say by how much each field's errors exceed what its models expect. Those of refused rounds are
-- left out, as their cause may have passed. A field whose excess alone breaks the target waits until they are old.
--
-- Without checks, nothing would correct a gloomy estimate or notice a change. So what the models are nearly certain of
-- is always taken, and so is the surest eighth of the pairs of new images, which are those after `last_image`.
create or replace function tagrel._arrivals_of(
    arrived_for integer, last_image bigint, aim double precision, allowed double precision
) returns table (image_id bigint, tag_id integer, probability real, revision bigint, is_taken boolean)
language sql stable set search_path = pg_catalog, pg_temp set jit = off as $$
    with models as materialized (
        select tag_id, coalesce(field, '') as field from tagrel._active_models
    ), latest as (
        select tag_id, probability - answer::integer as excess from (
            select listing from tagrel._audit_lists where audit_id = arrived_for and state <> 'refused'
            order by listing desc) l
        cross join lateral (
            select * from tagrel.audit_pairs
            where (audit_id, listing) = (arrived_for, l.listing) and lot is not null and answer is not null offset 0) p
        limit 2000
    ), fields as materialized (
        -- Each estimate is drawn towards that of all fields by 100 answers, and that one towards 0.
        select field, (sum(excess) + 100 * sum(sum(excess)) over () / (sum(count(*)) over () + 100)) / (count(*) + 100)
            as excess
        from latest join models using (tag_id) group by field
    ), arrived as (
        select a.*, image_id > last_image as is_new, 1 - probability as expected, coalesce(excess, 0) as excess,
            coalesce(excess, 0) > greatest(allowed, min(coalesce(excess, 0)) over ()) as is_weak
        from tagrel.audit_arrivals a join models using (tag_id) left join fields using (field)
        where a.audit_id = arrived_for)
    select image_id, tag_id, probability, revision, not is_weak and (
        avg(expected + excess) over surer <= aim or avg(expected) over surer <= allowed / 10
        or (is_new and count(*) filter (where is_new) over surer <= count(*) filter (where is_new) over () / 8))
    from arrived window surer as (order by is_weak, expected + excess)
$$;

create or replace function tagrel._add_only_step(audit_id integer, listing integer) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    insert into tagrel.audit_steps (audit_id, listing, step, threshold, pairs, expected, last_lot)
    select $1, $2, 0, min(probability), count(*), avg(probability), max(lot)
    from tagrel.audit_pairs p where (p.audit_id, p.listing) = ($1, $2) having count(*) > 0;
$$;

-- Opens a round if no list is open and enough has gathered. With `at_once`, any amount is enough.
create or replace function tagrel._open_round(audit tagrel.audit_records, at_once boolean) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    allowed constant float8 := 1 - audit.min_precision;
    checks_per_image constant numeric := 0.04;
    fewest_checks constant integer := 3;
    -- A refusal costs a screen of cards. After two in a row, a round waits for the images that pay for those.
    images_after_refusals constant integer := 600;
    -- A new model gets enough checks to meet two wrong pairs at the target precision.
    checks_of_new_model constant integer := round(2 / allowed);
    -- A young run checks a larger share of its pairs: enough for a proof if every answer is yes.
    checks_of_young_run constant float8 := 9 / allowed;
    -- Lots are drawn for this many more pairs, which are asked about only while there is suspicion.
    spare_lots constant integer := round(5 / allowed);
    last tagrel.audit_rounds;
    gathered record;
    aim float8;
    checks integer;
    needed integer := fewest_checks;
    fewest_images integer := fewest_checks / checks_per_image;
    opened integer;
begin
    if exists (select from tagrel.audit_lists where audit_id = audit.id and outcome = 'open')
        or not exists (select from tagrel.audit_arrivals where audit_id = audit.id)
    then
        return;
    end if;
    select * into last from tagrel.audit_rounds where audit_id = audit.id order by listing desc limit 1;
    if not found then
        last.last_image := (select coalesce(max(image_id), 0) from tagrel.audit_pairs where audit_id = audit.id);
    end if;
    aim := tagrel._error_to_aim_at(last, allowed);
    -- Old images that a new model has scored again count only for the pairs that are taken.
    select count(*) filter (where is_taken) as pairs, count(*) as suggestions, count(distinct image_id) as images,
        max(image_id) as last_image, array_agg(distinct tag_id) filter (where is_taken) as tag_ids
    into gathered from tagrel._arrivals_of(audit.id, last.last_image, aim, allowed)
    where is_taken or image_id > last.last_image;
    checks := floor(greatest(
        checks_per_image * gathered.images,
        ceil(checks_of_young_run * gathered.pairs / greatest(gathered.pairs + coalesce((last.run).pairs, 0), 1))));
    if exists (
        select from tagrel.models m where id = any (tagrel._models_of(gathered.tag_ids))
          and trained_at > audit.started_at
          and not exists (select from tagrel.audit_lists where audit_id = audit.id and m.id = any (model_ids))
    ) then
        needed := checks_of_new_model;
    end if;
    if array(
        select outcome from tagrel.audit_lists where audit_id = audit.id and batch is null order by listing desc limit 2
    ) = '{failed,failed}' then
        fewest_images := images_after_refusals;
    end if;
    if gathered.images = 0 or not (at_once or (gathered.images >= fewest_images and checks >= needed)) then
        return;
    end if;
    checks := least(greatest(checks, needed), gathered.pairs);

    update tagrel.audit_records set listing = listing + 1, listed_at = now() where id = audit.id
    returning listing into opened;
    insert into tagrel.audit_pairs
    select audit.id, opened, image_id, tag_id, 0, probability, revision,
        case when row_number() over (order by lot) <= checks + spare_lots then lot end
    from tagrel._arrivals_of(audit.id, last.last_image, aim, allowed),
        lateral (select tagrel._lot(concat(audit.seed, opened), image_id, tag_id)) drawn (lot)
    where is_taken;
    delete from tagrel.audit_arrivals where audit_id = audit.id;
    insert into tagrel.audit_lists (
        audit_id, listing, model_ids, suggestions, step, asking_step, max_judgments, allowance)
    values (
        audit.id, opened, tagrel._models_of(gathered.tag_ids), gathered.suggestions, 0, 0,
        checks + spare_lots, checks + spare_lots);
    perform tagrel._add_only_step(audit.id, opened);
    insert into tagrel.audit_rounds
    values (audit.id, opened, gathered.pairs, checks, greatest(gathered.last_image, last.last_image));
    perform tagrel._weigh_list(audit.id, opened);
end $$;

-- Takes out of an open round the tags that were restricted or hidden since it began, as they can no longer be
-- certified. The other pairs keep their lots and their answers, so the checks are still a fair sample of what is left.
create or replace function tagrel._narrow_round(audit tagrel.audit_records, list tagrel.audit_lists) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    removed integer;
begin
    delete from tagrel.audit_pairs where (audit_id, listing) = (audit.id, list.listing)
        and tag_id in (select id from tagrel._tags where hidden or restricted_to is not null);
    get diagnostics removed = row_count;
    if removed = 0 then
        return;
    end if;
    update tagrel.audit_pairs p set lot = drawn.lot from (
        select image_id, tag_id, tagrel._lot(concat(audit.seed, listing), image_id, tag_id) as lot
        from tagrel.audit_pairs where (audit_id, listing) = (audit.id, list.listing)
        order by 3 limit list.max_judgments) drawn
    where (p.audit_id, p.listing, p.image_id, p.tag_id) = (audit.id, list.listing, drawn.image_id, drawn.tag_id);
    delete from tagrel.audit_steps where (audit_id, listing) = (audit.id, list.listing);
    perform tagrel._add_only_step(audit.id, list.listing);
    update tagrel.audit_rounds set pairs = pairs - removed, checks = least(checks, pairs - removed)
    where (audit_id, listing) = (audit.id, list.listing);
    update tagrel.audit_lists set suggestions = suggestions - removed
    where (audit_id, listing) = (audit.id, list.listing);
    perform tagrel._weigh_list(audit.id, list.listing);
end $$;

-- Weighing ------------------------------------------------------------------------------------------------------------

-- One round, given its run so far. While there is any suspicion nothing is certified, and a round asks up to a quarter
-- more than its checks. It goes on asking while the suspicion is above `calm`, which takes two wrong answers close
-- together. At a precision of 0.9, five in a row raise the alarm.
create or replace function tagrel._weigh_round(
    round tagrel.audit_rounds, inout run tagrel.audit_run, allowed numeric,
    out outcome text, out answers boolean[], out lot_needed double precision
) language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    calm constant float8 := 2;
    alarm constant float8 := 7;
    lots float8[];
    counted integer := 0;
    wrong_checks integer;
begin
    select coalesce(array_agg(answer order by lot), '{}'), coalesce(array_agg(lot order by lot), '{}')
    into answers, lots from tagrel.audit_pairs
    where (audit_id, listing) = (round.audit_id, round.listing) and lot is not null;
    if run is null then
        run := (0, 0, 0, true, 0, null);
    end if;
    while counted < cardinality(lots) and (
        counted < round.checks or run.suspicion > case when counted < round.checks * 5 / 4 then 0 else calm end
    ) loop
        if answers[counted + 1] is null then
            outcome := 'open';
            lot_needed := lots[least(greatest(round.checks, counted + 2), cardinality(lots))];
            exit;
        end if;
        counted := counted + 1;
        run.suspicion := tagrel._suspicion_after(run.suspicion, answers[counted], allowed);
        if run.suspicion >= alarm then
            outcome := 'failed';
            exit;
        end if;
    end loop;
    answers := answers[1:counted];
    if outcome is not null then
        run := null;
        return;
    end if;
    wrong_checks := cardinality(array_positions(answers[1:round.checks], false));
    run.log_stakes := tagrel._stake_on_round(run.log_stakes, round.pairs, round.checks, wrong_checks);
    run.pairs := run.pairs + round.pairs;
    run.answers := run.answers + counted;
    run.wrong := run.wrong + cardinality(array_positions(answers, false));
    -- The pairs that were judged wrong are not certified. So a round that is judged wholly cannot harm a proof.
    run.is_proven := (run.is_proven and counted = round.pairs)
        or tagrel._run_evidence(run.log_stakes, floor((run.pairs - run.wrong) * allowed)::bigint + 1) >= 20;
    outcome := case when run.is_proven and (run.suspicion = 0 or counted = round.pairs) then 'proven' else 'passed' end;
end $$;

-- Weighs a round and every later one, as each rests on those before it.
create or replace function tagrel._weigh_rounds_from(list tagrel.audit_lists) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    allowed constant numeric := (select 1 - min_precision from tagrel.audit_records where id = list.audit_id);
    round tagrel.audit_rounds;
    weighed record;
begin
    select r.run, l.outcome into weighed from tagrel.audit_rounds r join tagrel.audit_lists l using (audit_id, listing)
    where audit_id = list.audit_id and listing < list.listing order by listing desc limit 1;
    for round in
        select * from tagrel.audit_rounds where audit_id = list.audit_id and listing >= list.listing order by listing
    loop
        if weighed.outcome = 'open' then
            update tagrel.audit_lists set outcome = 'open', lot_needed = null
            where (audit_id, listing) = (round.audit_id, round.listing);
            continue;
        end if;
        weighed := tagrel._weigh_round(round, weighed.run, allowed);
        update tagrel.audit_rounds set run = weighed.run where (audit_id, listing) = (round.audit_id, round.listing);
        update tagrel.audit_lists
        set outcome = weighed.outcome, answers = weighed.answers, lot_needed = weighed.lot_needed
        where (audit_id, listing) = (round.audit_id, round.listing);
    end loop;
end $$;

-- New models -----------------------------------------------------------------------------------------------------------

-- Runs before a release switches. A certificate limits how many of its pairs are wrong, so models that would withdraw
-- more than that are wrong themselves, and the ones in service stay. A family goes as a whole. Nothing is held back
-- where a person asked for the difference, in any of the ways that the train step allows for.
create or replace function tagrel._hold_back_for_audits(switching integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    fewest_pairs constant integer := 5;
    fewest_judgments constant integer := 5;
    held record;
begin
    if not exists (select from tagrel.audit_records where standing) then
        return;
    end if;
    for held in
        with changes as materialized (
            select staged.id, staged.tag_id, staged.model_id, active.id as active_id, active.model_id as active_model,
                coalesce(nullif(staged.family, ''), staged.id::text) as family,
                (staged.model_id = active.model_id or (
                    next.feature_set_id = last.feature_set_id and last.state = 'kept'
                    and not (last.damaged or next.rolled_back_to)
                    and (next.details -> 'judgments')::integer - (last.details -> 'judgments')::integer
                        between 0 and fewest_judgments - 1
                    and (next.details -> 'recipe', next.details -> 'description')
                        = (last.details -> 'recipe', last.details -> 'description')
                )) and (staged.field, staged.ancestors) is not distinct from (active.field, active.ancestors)
                    as is_unasked
            from tagrel.entries staged join tagrel.models next on next.id = staged.model_id
            left join tagrel.entries active on active.tag_id = staged.tag_id and active.state = 'active'
            left join tagrel.models last on last.id = active.model_id
            where staged.state = 'staged' and staged.release_id = switching
        ), losses as (
            select family, count(*) filter (where after.likely is not true) as pairs,
                count(*) * (1 - a.min_precision) as allowed
            from tagrel.audit_records a
            join tagrel._audit_lists l on l.audit_id = a.id and l.state = 'certified'
            join tagrel.audit_pairs p on (p.audit_id, p.listing) = (l.audit_id, l.listing) and p.step <= l.step
            join changes c using (tag_id)
            join tagrel.scores before on (before.image_id, before.entry_id) = (p.image_id, c.active_id)
            left join tagrel.scores after on (after.image_id, after.entry_id) = (p.image_id, c.id)
            where a.standing and before.likely and p.answer is not false
            group by a.id, family)
        select changes.*, lost.pairs from changes join (
            select family, max(pairs) as pairs from losses where pairs >= fewest_pairs and pairs > allowed
            group by family) lost using (family)
        where family not in (select family from changes where is_unasked is not true)
    loop
        update tagrel.entries set state = 'dropped', ended_by = switching where id = held.id;
        update tagrel.models set state = 'rejected', withdraws = held.pairs
        where id = held.model_id and id <> held.active_model;
        -- A later version may have been chosen during the release. The next release tries that one.
        perform tagrel._choose_model(held.active_model) where not exists (
            select from tagrel.models where tag_id = held.tag_id and state = 'chosen'
              and feature_set_id = (select feature_set_id from tagrel.models where id = held.active_model));
    end loop;
end $$;
