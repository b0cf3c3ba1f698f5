-- How the images, tags, releases and workers stand.

create or replace view tagrel.image_status as
select i.id as image_id, i.key as image_key,
    case
        when exists (
            select from tagrel.jobs where subject = i.id and kind in ('describe', 'redescribe', 'score')) then 'pending'
        when exists (
            select from tagrel.failed_jobs f join tagrel.job_kinds k using (kind)
            where f.subject = i.id and k.subject = 'image' and kind <> 'transcribe') then 'failed'
        when exists (
            select from tagrel.vectors v where v.image_id = i.id
            and v.feature_set_id in (select id from tagrel.feature_sets where state <> 'retired')) then 'done'
        -- A file of several pictures is done when they are. One that has failed is listed under its own key.
        else coalesce((
            select case when bool_or(exists (
                select from tagrel.jobs where subject = part.id and kind in ('describe', 'redescribe', 'score')
            )) then 'pending' else 'done' end
            from tagrel.images part where part.file_id = i.id having count(*) > 0), 'waiting')
    end as state,
    -- The first models count once their release has annotated every image. Later ones replace those.
    exists (select from tagrel._active_models where visual) and exists (
        select from tagrel.entries e join tagrel.releases r on r.id = e.release_id where r.state = 'done') as learned
from tagrel._images i;
comment on view tagrel.image_status is 'pending, done (even with no tag), failed, or waiting for the user''s vector.';
comment on column tagrel.image_status.learned is 'False while no tag is learned, so that a done image cannot have any.';

-- All that a tag's training depends on. Its relatives' evidence is counted with its own.
create or replace view tagrel._training_inputs as
select s.tag_id, t.name, s.phrase, s.wanted, r.field, s.examples + coalesce(r.inherited_examples, 0) as examples,
    s.evidence_changes + coalesce(r.inherited_changes, 0) as evidence_changes,
    s.judgment_changes + coalesce(r.related_judgment_changes, 0) as judgment_changes,
    case when r.name is null and aliases is null then '' else md5(concat(r.field, r.ancestors, r.descendants, aliases))
    end as relations, t.description, coalesce(r.descendants <> '{}', false) as is_parent
from tagrel.tag_surveys s join tagrel.tags t on t.id = s.tag_id left join tagrel.relations r using (name),
lateral (
    select (select array_agg(name order by name) from tagrel.aliases where meaning = any (t.name || r.descendants))
) merged (aliases);

-- What has changed since each tag's last training in the feature set that is being trained.
create or replace view tagrel._training_needs as
select now.tag_id, now.wanted, last.obstacle,
    abs(now.evidence_changes - coalesce(last.evidence_changes, 0)) as unseen_evidence,
    abs(now.judgment_changes - coalesce(last.judgment_changes, 0)) as unseen_judgments,
    coalesce(now.relations <> last.relations, false) as has_moved
from tagrel._training_inputs now
left join tagrel.trainings last on last.tag_id = now.tag_id and last.feature_set_id = (
    select id from tagrel.feature_sets where state in ('learning', 'active') order by state = 'active' limit 1);

-- The models that are due and not yet in service.
create or replace view tagrel._models_on_the_way as
select model_id, tag_id from tagrel._models_due d
where not damaged and feature_set_id in (select id from tagrel.feature_sets where state <> 'retired')
  and not exists (select from tagrel.entries where model_id = d.model_id and state = 'active');

create or replace view tagrel.tag_status as
select t.spelling as tag, verdict[1] as state, verdict[2] as reason,
    coalesce(s.examples, 0) as examples, coalesce(s.owner_tags, 0) as owner_tags, coalesce(s.clicked, 0) as clicked,
    coalesce(s.searched, 0) as searched, coalesce(s.judgments, 0) as judgments,
    m.version, m.quality, coalesce(m.name_only, false) as name_only, m.trained_at,
    coalesce(s.wanted and n.unseen_evidence + n.unseen_judgments > 0, false) or stuck.cause is not null as stale,
    busy.training, t.requested, coalesce(s.starter, false) as starter, t.description::text,
    r.field, array(select spelling from tagrel.tags where name = any (r.ancestors) order by 1) as implies,
    coalesce(r.inherited_examples, 0) as inherited_examples, t.frozen, coalesce(s.captioned, 0) as captioned,
    t.term_id, t.restricted_to as restriction
from tagrel._tags t
left join tagrel.tag_surveys s on s.tag_id = t.id
left join tagrel.relations r on r.name = t.name
left join tagrel._training_needs n on n.tag_id = t.id
left join tagrel.entries e on e.tag_id = t.id and e.state = 'active'
left join tagrel.models m on m.id = e.model_id
left join tagrel.failed_jobs f on f.subject = t.id and f.kind = 'train'
cross join tagrel._settings settings
cross join lateral (
    select exists (select from tagrel.jobs j where j.subject = t.id and j.kind = 'train')
        or exists (select from tagrel._models_on_the_way w where w.tag_id = t.id) as training) busy
cross join lateral (select format('has %s of the %s examples needed', s.examples, settings.min_examples)) few (examples)
-- Why a model that is in use cannot be trained again.
cross join lateral (
    select case when m.id is not null and not (t.hidden or t.frozen) then coalesce(f.error, case
        when s.wanted then n.obstacle
        when s.examples < settings.min_examples then 'it ' || few.examples end) end) stuck (cause)
cross join lateral (
    select case
        when t.blocked then array['blocked', 'blocked by an admin']
        when t.hidden then array['alias', 'another name for ' || t.stands_for]
        when t.restricted_to = 'off' then array['off', 'switched off by an admin, so it counts only where a person gave it']
        when not m.visual then array['not_visual', format(
            'the pictures do not predict it clearly enough (held-out AUC %s, from %s examples), '
            'so it is kept out of annotations and suspects',
            coalesce(round(m.quality::numeric, 2)::text, 'unknown'), coalesce(s.examples, 0))]
        when m.name_only and t.frozen then array['name_only', 'rests on its name, and is frozen']
        when m.name_only then array['name_only', 'rests on its name; examples or judgments will improve it']
        when m.damaged then array['ready', 'its model is damaged, and scores no new image; retrain it or roll it back']
        when m.id is not null and t.frozen then array['ready', 'frozen, so it is not retrained']
        when m.id is not null then array['ready', 'its model stays in use, but cannot be renewed: ' || stuck.cause]
        when busy.training or s.tag_id is null then array['pending', 'waiting for a worker']
        when t.frozen then array['unlearnable', 'frozen, and its model was for other features']
        when f.error is not null then array['failed', f.error]
        when s.wanted and n.obstacle is not null then array['unlearnable', n.obstacle]
        when s.wanted and not exists (select from tagrel.feature_sets where width is not null)
            then array['unlearnable', 'no image has been described yet']
        when s.wanted then array['pending', 'its training was cancelled; retrain it']
        when s.examples < settings.min_examples then array['too_few_examples', few.examples]
        else array['unlisted', 'only tags that an admin added are learned']
    end as verdict) why;
comment on view tagrel.tag_status is 'Each tag''s state and the reason for it, its evidence, and its active model.';
comment on column tagrel.tag_status.state is
    'ready, name_only, not_visual, pending, too_few_examples, unlisted, unlearnable, failed, blocked, alias or off.';
comment on column tagrel.tag_status.quality is 'AUC on held-out evidence.';
comment on column tagrel.tag_status.stale is
    'Whether the model lags its evidence, as when it cannot be trained again. reason then says why.';

create or replace view tagrel.field_status as
with listed as (
    select field, array_agg(t.spelling order by t.spelling) as tags
    from tagrel.relations join tagrel.tags t using (name) where field is not null group by field)
select coalesce(f.spelling, listed.field) as field,
    case when f.name is null then 'recognised' else 'declared' end as origin, coalesce(listed.tags, '{}') as tags
from listed full join (select * from tagrel.fields where not refused) f on f.spelling = listed.field;
comment on view tagrel.field_status is 'The fields, declared by an admin or recognised by tagrel, with their values.';

create or replace view tagrel.tagging as
select field, (estimate -> 'written')::real as written, (estimate -> 'wrong')::real as wrong,
    -- Free tags of which under a tenth are written are learned as if their owners were selective.
    (estimate -> 'selective')::boolean or (field is null and (estimate -> 'written')::real < 0.1) as selective
from (
    select null as field, tagging as estimate from tagrel.feature_sets
    where state = 'active' and (tagging -> 'examples')::integer > 0 and exists (
        -- With no such tag, the estimate was made from the fields' values, for tags that had only a name.
        select from tagrel.entries e join tagrel.models m on m.id = e.model_id
        where e.state = 'active' and not m.source_weights ? 'field' and m.examples > 0)
    union all (
        select distinct on (field) field, m.details -> 'tagging'
        from tagrel.entries e join tagrel.models m on m.id = e.model_id
        where e.state = 'active' and field is not null and m.source_weights ? 'field' order by field, m.id desc)
) estimates;
comment on view tagrel.tagging is
    'The estimated share of true tags that are written, and of written ones that are wrong. A null field is the rest.';

create or replace view tagrel.model_versions as
select t.spelling as tag, m.version,
    case
        when exists (select from tagrel.entries where model_id = m.id and state = 'active') then 'active'
        when exists (select from tagrel._models_on_the_way where model_id = m.id) then 'scoring'
        when m.state = 'rejected' then 'rejected'
        else 'retired'
    end as state,
    m.quality, m.incumbent_quality, m.source_weights, f.name as features, m.details, m.trained_at,
    case when m.state <> 'rejected' then null
        when m.taken_back then 'it learned from judgments or decisions that were taken back'
        when m.withdraws is not null then
            format('it was held back: it would withdraw %s pairs that a standing audit has certified', m.withdraws)
        else format('it was held back: on the same held-out evidence its AUC is %s, and the version in use had %s',
            round(m.quality::numeric, 3), round(m.incumbent_quality::numeric, 3))
    end as reason
from tagrel.models m join tagrel.tags t on t.id = m.tag_id join tagrel.feature_sets f on f.id = m.feature_set_id
where f.state <> 'retired';
comment on view tagrel.model_versions is
    'The kept versions of each tag''s model: scoring, active, retired or rejected.';
comment on column tagrel.model_versions.incumbent_quality is
    'The AUC of the version that was active at the time, on the same held-out evidence as quality.';

create or replace view tagrel.release_status as
select r.id as release_id, r.state, f.name as features,
    (select count(*) from tagrel.entries where release_id = r.id and ended_by is null) as models,
    (select count(*) from tagrel.ranges where release_id = r.id) as ranges,
    (select count(*) from tagrel.ranges where release_id = r.id and done) as ranges_done,
    r.opened_at, r.switched_at
from tagrel.releases r left join tagrel.feature_sets f on f.id = r.feature_set_id;
comment on view tagrel.release_status is
    'Recent releases: scoring, annotating or done, with the progress of that state and the models still in use.';

create or replace view tagrel.job_status as
select k.kind, coalesce(j.queued, 0) as queued, coalesce(j.running, 0) as running,
    (select count(*) from tagrel.failed_jobs f where f.kind = k.kind) as failed,
    k.started, j.oldest, j.blocked_by
from tagrel.job_kinds k
left join (
    select kind, count(distinct subject) filter (where lease is null) as queued, count(lease) as running,
        min(queued_at) as oldest, min(error) filter (where waiting_for = 'setup') as blocked_by
    from tagrel.jobs group by kind
) j using (kind)
order by k.precedence;
comment on view tagrel.job_status is 'The backlog by kind. blocked_by says what a worker''s machine lacks.';

create or replace view tagrel.worker_status as
select name as worker, lane, (select kind from tagrel.jobs j where j.lease = w.lease limit 1) as doing, seen_at
from tagrel.workers w where seen_at > now() - interval '10 seconds';
comment on view tagrel.worker_status is 'Live workers.';

-- A range that is given up has been split down to one image.
create or replace view tagrel._failures as
select f.*, k.subject = 'range' as holds_release, case k.subject
    when 'image' then f.subject when 'range' then (select first_image from tagrel.ranges where id = f.subject)
    end as image_id,
    case k.subject when 'tag' then f.subject end as tag_id
from tagrel.failed_jobs f left join tagrel.job_kinds k using (kind);

create or replace view tagrel.failures as
select coalesce(i.key, f.label) as image_key, f.error, f.attempts, f.kind, t.spelling as tag, f.failed_at, f.retry_at
from tagrel._failures f left join tagrel.images i on i.id = f.image_id left join tagrel.tags t on t.id = f.tag_id;
comment on view tagrel.failures is 'Work that was given up, with its image or tag and the cause.';
comment on column tagrel.failures.retry_at is 'When it is tried again by itself, if its source was out of reach.';

create or replace view tagrel.blockers as
-- The first job of each kind that waits.
select awaited.reason, case
    when awaited.reason = 'setup' then j.error
    when awaited.reason = 'source' then format('%s. It is tried again, with longer and longer pauses', j.error)
    when k.kind in ('follow', 'compare') then format('an open transaction holds the attached table %s, or an image of it',
        (select source from tagrel.attachments where id = j.subject))
    else format('an open transaction%s holds the image %L, whose work waits for it to end',
        (select format(' (process %s)', pid) from pg_stat_activity where backend_xid = i.xmax limit 1), i.key)
    end as cause
from tagrel.job_kinds k
cross join unnest('{setup,lock,source}'::text[]) awaited (reason)
cross join lateral (
    select * from tagrel.jobs where kind = k.kind and waiting_for = awaited.reason order by id limit 1) j
left join tagrel.images i on k.subject = 'image' and i.id = j.subject
where awaited.reason <> 'lock' or j.queued_at < now() - interval '2 seconds'
union
-- A worker's own transactions are named for their lease, and end by themselves.
select 'lock', format('a worker waits for a lock that process %s (%s) holds in an open transaction',
    holder.pid, concat_ws(', ', holder.usename, nullif(holder.application_name, '')))
from pg_locks wanted
join pg_stat_activity worker using (pid)
join pg_stat_activity holder on holder.pid = any (pg_blocking_pids(wanted.pid))
where wanted.waitstart < now() - interval '2 seconds' and worker.datname = current_database()
  and worker.application_name like 'tagrel%' and holder.application_name not like 'tagrel %'
union
select 'failure', format(
    'new models wait for %s that cannot be scored, such as %L. Mend or delete %s, and run `tagrel failures --retry`',
    case count(*) when 1 then 'an image' else count(*) || ' images' end, min(i.key),
    case count(*) when 1 then 'it' else 'them' end)
from tagrel._failures f join tagrel.images i on i.id = f.image_id where f.holds_release having count(*) > 0
union
select 'attachment', cause from tagrel._attachment_faults
union
select 'features', format(
    'the change to %s waits, because %s would lose %s, such as %L. `tagrel models switch` goes on without',
    features, count || ' ' || kind || case when count > 1 then 's' else '' end,
    case kind when 'image' then 'all results for want of a new vector' else 'the model for want of a new one' end,
    example)
from tagrel._losses
where not exists (select from tagrel.jobs where kind in ('redescribe', 'survey', 'train') and not urgent);
comment on view tagrel.blockers is 'Whatever keeps work from going on: setup, lock, source, failure, attachment or features.';
