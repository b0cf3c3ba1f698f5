-- How an audit proves a batch of images that exist already.
--
-- A batch has a list of suggestions for each field, so a weak field neither sinks the others nor hides among them. Each
-- pair gets a lot: a random number that fixes the order in which pairs are asked about. The list also fixes a ladder of
-- probability thresholds. A step of the ladder is all the pairs that reach its threshold, so each step contains the
-- stricter ones.
--
-- The steps are tested in turn, starting with the strictest; this is called the climb. A step is tested on its own
-- pairs in the order of their lots, so most answers serve many steps. The climb ends at the first step that cannot be
-- proven. To certify too much, it would have to pass the first step whose precision is too low, and that one test errs
-- with a chance of 5% at most. So trying many thresholds costs no confidence. This is the fixed sequence of "Learn then
-- Test", Angelopoulos et al.
--
-- A list's outcome is stored, and is worked out again when one of its answers changes. It is
--   open        while its climb needs answers.
--   proven      when the climb has ended, and at least one step is proven.
--   failed      when not even the first step is proven.
--   incomplete  when it failed, and some of the drawn images were lost before they got an answer.

-- Listing -------------------------------------------------------------------------------------------------------------

-- The pairs in an audit's scope that a model chose. `is_suggestion` is false once a person has spoken of one. It goes
-- image by image, whatever the planner expects of tables that have just been filled.
create or replace function tagrel._choices_for(audit tagrel.audit_records)
returns table (image_id bigint, tag_id integer, field text, probability real, revision bigint, is_suggestion boolean)
language sql stable as $$
    select said.image_id, own.* from tagrel._people said, lateral (
        select m.tag_id, m.field, a.stored, v.revision, a.shown and a.source = 'model'
            and not (m.is_term and tagrel._is_held_back(said.image_id, m.tag_id))
        from tagrel.selections s cross join unnest(s.tag_ids) chosen (tag_id)
        cross join lateral (select * from tagrel._active_models where tag_id = chosen.tag_id offset 0) m
        cross join tagrel._pair(said, m.name, m.entry_id) a
        join tagrel.vectors v on v.image_id = s.image_id
            and v.feature_set_id = (select id from tagrel.feature_sets where state = 'active')
        where s.image_id = said.image_id and a.stored is not null and m.is_proposed
          and (audit.tag is null or m.name = (select tagrel._name(audit.tag)))
          and (audit.field is null or m.field = audit.field) offset 0) own
    where (audit.key_prefix is null or starts_with(said.image_key, audit.key_prefix))
      and (audit.among is null or said.image_key in (select unnest(audit.among))
        or (select key from tagrel.images where id = said.file_id) in (select unnest(audit.among)))
      and (audit.matching is null or said.image_key in (select tagrel._images_matching(audit.matching)))
$$;

create or replace function tagrel._lot(seed text, image_id bigint, tag_id integer) returns double precision
language sql stable return hashtextextended(concat_ws(' ', seed, image_id, tag_id), 0) / 2 ^ 64 + 0.5;

create or replace function tagrel._models_of(tag_ids integer[]) returns integer[] language sql stable as $$
    select array(select model_id from tagrel._active_models where tag_id = any (tag_ids))
$$;

-- Replaces some of an audit's lists by lists of today's suggestions. An image stays in its batch, and new images make
-- a batch of their own, so that they cannot pass under cover of the others. They are left out unless `with_new_images`.
create or replace function tagrel._list_batches(audit tagrel.audit_records, replaced integer[], with_new_images boolean)
returns void language plpgsql set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = off as $$
declare
    -- The first step holds an eighth of the pairs. A stricter step would use up answers, few of which serve the later
    -- steps. The first step is also large enough to allow five wrong pairs, so that a few unlucky ones cannot fail it.
    -- Each later step has 8% more pairs than the one before.
    first_share constant numeric := 1 / 8.0;
    first_wrong_pairs constant integer := 5;
    growth constant numeric := 1.08;
    -- A batch stays whole if its parts could not each get a third of the usual judgments.
    most_parts constant numeric := greatest(audit.max_judgments * (1 - audit.min_precision) / 10, 1);
    last_listing constant integer := (select listing from tagrel.audit_records where id = audit.id);
    new_batch constant integer := (
        select coalesce(max(batch), 0) + 1 from tagrel.audit_lists where audit_id = audit.id);
begin
    with choices as materialized (
        select * from tagrel._choices_for(audit)
    ), eligible as materialized (
        -- A listed pair stays eligible even if it has been judged since. Otherwise the answers would change the list.
        select c.*, coalesce(known.batch, new_batch) as batch
        from choices c, lateral (
            select min(batch) filter (where listing = any (replaced)) as batch,
                bool_and(listing = any (replaced)) filter (where (tag_id, revision) = (c.tag_id, c.revision))
                    as is_replaced
            from (select * from tagrel.audit_pairs where image_id = c.image_id offset 0) of_image
            join tagrel.audit_lists using (audit_id, listing) where audit_id = audit.id) known
        where coalesce(is_replaced, is_suggestion) and (with_new_images or known.batch is not null)
    ), split as materialized (
        -- The lists of the batch that stay count among its parts.
        select batch, fields <= most_parts as is_split, case when fields <= most_parts then fields else 1 end + (
            select count(*) from tagrel.audit_lists l
            where (l.audit_id, l.batch) = (audit.id, batches.batch) and listing <> all (replaced)) as parts
        from (select batch, count(distinct coalesce(field, '')) as fields from eligible group by batch) batches
    ), parted as (
        select *, last_listing + dense_rank() over (order by batch, part) as listing
        from eligible join split using (batch), lateral (select case when is_split then field end) own (part)
    ), lists as (
        insert into tagrel.audit_lists (audit_id, listing, batch, field, parts, max_judgments, model_ids, suggestions)
        select audit.id, listing, batch, part, parts, greatest(audit.max_judgments / parts, 1),
            tagrel._models_of(array_agg(distinct tag_id)), count(*)
        from parted group by listing, batch, part, parts
        returning listing, max_judgments, suggestions
    ), stepped as materialized (
        select *, tagrel._lot(audit.seed::text, image_id, tag_id) as lot, greatest(0, ceil(
            ln(rank() over (partition by listing order by probability desc)  -- ties share a step
                / greatest(suggestions * first_share, first_wrong_pairs / (1 - audit.min_precision))::float8)
            / ln(growth::float8))) as step
        from parted join lists using (listing)
    ), steps as (
        insert into tagrel.audit_steps (audit_id, listing, step, threshold, pairs, expected, last_lot)
        select audit.id, listing, step, min(probability), sum(count(*)) over so_far,
            sum(sum(probability::float8)) over so_far / sum(count(*)) over so_far,
            (1.2 * max_judgments + 20) / sum(count(*)) over so_far  -- enough lots for all of its judgments
        from stepped group by listing, max_judgments, step window so_far as (partition by listing order by step)
        returning listing, step, last_lot)
    insert into tagrel.audit_pairs
    select audit.id, listing, image_id, tag_id, step, probability, revision, case when lot <= last_lot then lot end
    from stepped join steps using (listing, step);
    update tagrel.audit_records set listed_at = now(),
        listing = greatest(listing, (select max(listing) from tagrel.audit_lists where audit_id = audit.id))
    where id = audit.id;
    delete from tagrel.audit_pairs where audit_id = audit.id and listing = any (replaced);
    delete from tagrel.audit_lists where audit_id = audit.id and listing = any (replaced);
    delete from tagrel.audit_arrivals a using tagrel.audit_pairs p
    where a.audit_id = audit.id and p.listing > last_listing
      and (p.audit_id, p.image_id, p.tag_id) = (a.audit_id, a.image_id, a.tag_id);
    perform tagrel._weigh_list(audit.id, listing) from tagrel.audit_lists where audit_id = audit.id and outcome is null;
end $$;

-- Answers -------------------------------------------------------------------------------------------------------------

create or replace function tagrel._verdict(image_id bigint, name text) returns boolean
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp as $$
begin
    return (select verdict from tagrel._people p, tagrel._pair(p, $2, null) where p.image_id = $1);
end $$;

-- A pair is lost when its image is deleted or has another vector. It keeps the answer that it had by then. With none it
-- counts as wrong, or deleting a bad picture would improve the result.
create or replace view tagrel._audit_pairs as
select p.*, i.key as image_key, t.name, t.spelling as tag, i.key is null as lost,
    case when i.key is null or t.id is null then coalesce(p.answer, false)
        else (select tagrel._verdict(p.image_id, t.name) from tagrel._judged_images where image_key = i.key limit 1)
    end as answer_now
from tagrel.audit_pairs p
left join tagrel.tags t on t.id = p.tag_id
left join lateral (
    select key from tagrel._images i join tagrel.vectors v on v.image_id = i.id
    where i.id = p.image_id and v.revision = p.revision
      and v.feature_set_id = (select id from tagrel.feature_sets where state = 'active') limit 1) i on true;

-- The pairs to ask about: first those that the current step needs, and then those that the next three steps will
-- probably need, so that reviewers do not run out of cards.
create or replace view tagrel._audit_questions_due as
select p.* from tagrel.audit_lists l, lateral (
    select * from tagrel._audit_pairs
    where (audit_id, listing) = (l.audit_id, l.listing) and lot <= lot_needed and step <= asking_step + 3
      and answer is null
    order by step > asking_step, lot limit least(allowance, 24)) p
where l.outcome = 'open';

-- Climbing ------------------------------------------------------------------------------------------------------------

-- One row for each step that is proven, and one for the first that is not. A step counts only the answers before its
-- first unanswered pair, so skipping hard cards gains nothing. `lot_needed` is the lot up to which the step needs
-- answers even if all of them are yes. It is null for a step that is proven or given up.
create or replace function tagrel._climb(list tagrel.audit_lists)
returns table (step integer, answers boolean[], proven boolean, lot_needed double precision)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    -- A step is given up when its evidence has fallen to a tenth. It still gets 40 answers first, so that the audit can
    -- report what precision there is.
    hopeless constant float8 := 0.1;
    fewest_answers constant integer := 40;
    allowed constant numeric := (select 1 - min_precision from tagrel.audit_records where id = list.audit_id);
    drawn record;
    rung tagrel.audit_steps;
    own record;
    too_many integer;
    needed integer;
    weighed record;
begin
    select array_agg(step) as steps, array_agg(lot) as lots, array_agg(answer) as answers into drawn from (
        select step, lot, answer from tagrel.audit_pairs
        where (audit_id, listing) = (list.audit_id, list.listing) and lot is not null order by lot) p;
    for rung in
        select * from tagrel.audit_steps where (audit_id, listing) = (list.audit_id, list.listing) order by step
    loop
        select array_agg(answer) as answers, array_agg(lot) as lots into own from (
            select * from (
                select unnest(drawn.steps) as step, unnest(drawn.lots) as lot, unnest(drawn.answers) as answer) p
            where step <= rung.step and lot <= rung.last_lot limit list.max_judgments) in_order;
        step := rung.step;
        answers := own.answers[1:coalesce(array_position(own.answers, null) - 1, list.max_judgments)];
        too_many := floor(rung.pairs * allowed) + 1;
        weighed := tagrel._weigh_answers(_climb.answers, rung.pairs, too_many, list.parts);
        proven := weighed.refuted_at is not null;
        if not _climb.proven then
            needed := case when weighed.evidence > hopeless then (
                tagrel._weigh_answers(array_replace(own.answers, null, true), rung.pairs, too_many, list.parts)
            ).refuted_at end;
            needed := coalesce(needed, least(fewest_answers, cardinality(own.lots)));
            lot_needed := case when needed > cardinality(_climb.answers) then own.lots[needed] end;
        end if;
        return next;
        exit when not _climb.proven;
    end loop;
end $$;

create or replace function tagrel._weigh_part(list tagrel.audit_lists) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    rung record;
    reached record;
    may_ask constant integer := list.max_judgments - (
        select count(*) from tagrel.audit_pairs p
        where (audit_id, listing) = (list.audit_id, list.listing) and lot is not null and answer is not null
          and exists (
            select from tagrel.audit_questions q
            where (q.audit_id, q.listing, q.image_id, q.tag_id) = (p.audit_id, p.listing, p.image_id, p.tag_id)));
begin
    for rung in select * from tagrel._climb(list) loop
        if rung.proven or rung.step = 0 then
            reached := rung;
        end if;
    end loop;
    update tagrel.audit_lists
    set step = reached.step, answers = reached.answers, asking_step = rung.step, lot_needed = rung.lot_needed,
        allowance = may_ask, outcome = case
            when rung.lot_needed is not null and may_ask > 0 then 'open'
            when reached.proven then 'proven'
            when exists (
                select from tagrel._audit_pairs
                where (audit_id, listing) = (list.audit_id, list.listing) and lot is not null and lost
            ) then 'incomplete'
            else 'failed' end
    where (audit_id, listing) = (list.audit_id, list.listing);
end $$;

-- Brings a list of either kind up to date with the judgments, and records which pairs are then in the queue. So a
-- judgment is recognised as an audit's answer, and kept out of training, even if its pair has left the queue since.
create or replace function tagrel._weigh_list(weighed_audit integer, weighed_listing integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = off as $$
declare
    list constant tagrel.audit_lists := (
        select l from tagrel.audit_lists l where (audit_id, listing) = (weighed_audit, weighed_listing));
    changed record;
begin
    for changed in
        select image_id, tag_id, answer_now from tagrel._audit_pairs
        where (audit_id, listing) = (list.audit_id, list.listing) and lot is not null
          and answer is distinct from answer_now
    loop
        update tagrel.audit_pairs set answer = changed.answer_now
        where (audit_id, listing, image_id, tag_id) = (list.audit_id, list.listing, changed.image_id, changed.tag_id);
    end loop;
    if list.batch is null then
        perform tagrel._weigh_rounds_from(list);
    else
        perform tagrel._weigh_part(list);
    end if;
    insert into tagrel.audit_questions
    select audit_id, listing, image_id, tag_id from tagrel._audit_questions_due due
    where audit_id = list.audit_id and not exists (
        select from tagrel.audit_questions q
        where (q.audit_id, q.listing, q.image_id, q.tag_id) = (due.audit_id, due.listing, due.image_id, due.tag_id));
end $$;
