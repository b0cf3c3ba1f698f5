-- Internal views. `name` is the normalised tag with aliases followed.

create or replace view tagrel._owner_tags as
select u.image_key, coalesce(t.alias_of, u.name) as name, u.tag::text, u.position
from tagrel.user_tags u left join tagrel.tags t using (name);

create or replace view tagrel._all_judgments as
select j.id, j.image_key, coalesce(t.alias_of, j.name) as name, j.tag::text, j.relevant
from tagrel.judgments j left join tagrel.tags t using (name);

create or replace view tagrel._judgments as
select * from tagrel._all_judgments j
where not exists (
    select from tagrel._all_judgments later
    where later.image_key = j.image_key and later.name = j.name and later.id > j.id);

-- Judgments as the public views show them: a tag has no row in tagrel.tags until the next survey.
create or replace view tagrel._judged_pairs as
select i.id as image_id, j.image_key, j.name, coalesce(t.spelling, j.tag) as tag, t.id as tag_id, j.relevant
from tagrel._judgments j
join tagrel.images i on i.key = j.image_key
left join tagrel.tags t using (name)
where t.blocked is not true;

create or replace view tagrel._active_models as
select m.id as model_id, t.id as tag_id, t.name, t.spelling as tag, m.visual, m.quality
from tagrel.models m join tagrel.tags t on t.id = m.tag_id
where m.state = 'active' and not t.blocked and t.alias_of is null;

create or replace view tagrel._relevance as
select pairs.*,
    -- An array, because the planner would answer EXISTS by hashing every owner tag of the collection.
    pairs.name = any (array(select u.name from tagrel._owner_tags u where u.image_key = pairs.image_key)) as user_tagged
from (
    select i.id as image_id, i.key as image_key, m.name, m.tag, s.score, s.probability, null::boolean as judgment
    from tagrel.scores s
    join tagrel._active_models m using (model_id)
    join tagrel.images i on i.id = s.image_id
    where not exists (select from tagrel._judgments j where j.image_key = i.key and j.name = m.name)
    union all
    select j.image_id, j.image_key, j.name, j.tag, s.score, j.relevant::integer::real, j.relevant
    from tagrel._judged_pairs j
    left join tagrel._active_models m using (tag_id)
    left join tagrel.scores s using (image_id, model_id)
) pairs;

-- Public views ---------------------------------------------------------------------------------------------------

create or replace view tagrel.relevance as
select image_id, image_key, tag, score, probability, user_tagged, judgment from tagrel._relevance;
comment on view tagrel.relevance is
    'How well each tag fits each image. An absent pair is below the floor. A judged pair has probability 1 or 0.';
comment on column tagrel.relevance.score is 'The model''s decision value; comparable within one tag.';
comment on column tagrel.relevance.probability is 'The chance that the tag is true; comparable across tags.';

create or replace view tagrel.annotations as
select image_id, image_key, tag,
    (row_number() over (partition by image_id, image_key order by place, tag))::integer as rank, probability
from (
    select i.id as image_id, i.key as image_key, t.spelling as tag, s.rank as place, s.probability
    from tagrel.selections s
    join tagrel.tags t on t.id = s.tag_id
    join tagrel.images i on i.id = s.image_id
    where not t.blocked and t.alias_of is null
      and not exists (select from tagrel._judgments j where j.image_key = i.key and j.name = t.name)
    union all
    select image_id, image_key, tag, 0, 1 from tagrel._judged_pairs where relevant
) chosen;
comment on view tagrel.annotations is 'The tags that each image deserves, best first. Tags judged true lead.';

create or replace view tagrel.suspect_tags as
select distinct i.id as image_id, i.key as image_key, m.tag, coalesce(h.probability, s.probability) as probability
from tagrel._owner_tags u
join tagrel.images i on i.key = u.image_key
join tagrel._active_models m using (name)
join tagrel.scores s on s.image_id = i.id and s.model_id = m.model_id
left join tagrel.held_out_scores h on h.image_id = i.id and h.model_id = m.model_id
where m.visual and m.quality is not null  -- a model that leans on its name is too cautious to accuse
  and coalesce(h.probability, s.probability) < (select value::real from tagrel.settings where name = 'suspect_below')
  and not exists (select from tagrel._judgments j where j.image_key = i.key and j.name = m.name)
union all
select image_id, image_key, tag, 0 from tagrel._judged_pairs j
where not relevant and exists (select from tagrel._owner_tags u where u.image_key = j.image_key and u.name = j.name);
comment on view tagrel.suspect_tags is
    'Owner tags that the picture does not support, by a model that never saw the image, or by a judgment.';

create or replace view tagrel.image_status as
select i.id as image_id, i.key as image_key,
    case
        when exists (select from tagrel.jobs j where j.subject = i.id and j.kind in ('describe', 'score'))
            then 'pending'
        when exists (
            select from tagrel.failed_jobs f join tagrel.job_kinds k using (kind)
            where f.subject = i.id and k.subject = 'image') then 'failed'
        when exists (select from tagrel.vectors v where v.image_id = i.id) then 'done'
        else 'waiting'
    end as state
from tagrel.images i;
comment on view tagrel.image_status is 'pending, done (even with no tag), failed, or waiting for the user''s vector.';

create or replace view tagrel.tag_status as
select t.spelling as tag, verdict[1] as state, verdict[2] as reason,
    coalesce(t.examples, 0) as examples, t.owner_tags, t.clicked, t.searched, t.judgments,
    m.version, m.quality, coalesce(m.name_only, false) as name_only, m.trained_at,
    t.wanted and t.changes > 0 as stale, busy.training, t.requested, t.starter, t.description::text
from tagrel.tags t
left join tagrel.models m on m.tag_id = t.id and m.state = 'active'
left join tagrel.failed_jobs f on f.subject = t.id and f.kind = 'train'
cross join lateral (
    select exists (select from tagrel.jobs j where j.subject = t.id and j.kind = 'train')
        or exists (select from tagrel.models n where n.tag_id = t.id and n.state in ('new', 'staging', 'staged'))
        as training) busy
cross join lateral (
    select case
        when t.blocked then array['blocked', 'blocked by an admin']
        when t.alias_of is not null then array['alias', 'another name for ' || t.alias_of]
        when not m.visual then array['not_visual', format(
            'the pictures do not predict it (held-out AUC %s), so it is kept out of annotations and suspects',
            coalesce(round(m.quality::numeric, 2)::text, 'unknown'))]
        when m.name_only then array['name_only', 'rests on its name; examples or judgments will improve it']
        when m.id is not null then array['ready', null]
        when busy.training or t.examples is null then array['pending', 'waiting for a worker']
        when f.error is not null then array['failed', f.error]
        when t.wanted and t.obstacle is not null then array['unlearnable', t.obstacle]
        when t.wanted then array['pending', 'its training was cancelled; retrain it']
        when t.examples < (select value::integer from tagrel.settings where name = 'min_examples')
            then array['too_few_examples', format('has %s of the %s examples needed', t.examples,
                (select value from tagrel.settings where name = 'min_examples'))]
        else array['unlisted', 'only tags that an admin added are learned']
    end as verdict) why;
comment on view tagrel.tag_status is 'Each tag''s state and the reason for it, its evidence, and its active model.';
comment on column tagrel.tag_status.quality is 'AUC on held-out evidence.';

create or replace view tagrel.model_versions as
select t.spelling as tag, m.version,
    case when m.state in ('new', 'staging', 'staged') then 'scoring' else m.state end as state,
    m.quality, m.incumbent_quality, m.source_weights, f.name as features, m.details, m.trained_at
from tagrel.models m join tagrel.tags t on t.id = m.tag_id join tagrel.feature_sets f on f.id = m.feature_set_id;
comment on view tagrel.model_versions is 'The kept versions of each tag''s model: scoring, active, retired or rejected.';
comment on column tagrel.model_versions.incumbent_quality is
    'The AUC of the version that was active at the time, on the same held-out evidence as quality.';

create or replace view tagrel.job_status as
select k.kind, coalesce(j.queued, 0) as queued, coalesce(j.running, 0) as running,
    (select count(*) from tagrel.failed_jobs f where f.kind = k.kind) as failed,
    k.started, j.oldest, j.blocked_by
from tagrel.job_kinds k
left join (
    select kind, count(distinct subject) filter (where lease is null) as queued, count(lease) as running,
        min(queued_at) as oldest, min(error) filter (where needs_setup) as blocked_by
    from tagrel.jobs group by kind
) j using (kind)
order by k.precedence;
comment on view tagrel.job_status is 'The backlog by kind. blocked_by says what a worker''s machine lacks.';

create or replace view tagrel.worker_status as
select name as worker, lane, (select kind from tagrel.jobs j where j.lease = w.lease limit 1) as doing, seen_at
from tagrel.workers w where seen_at > now() - interval '10 seconds';
comment on view tagrel.worker_status is 'Live workers.';

create or replace view tagrel.failures as
select coalesce(i.key, f.label) as image_key, f.error, f.attempts, f.kind, t.spelling as tag, f.failed_at
from tagrel.failed_jobs f
left join tagrel.job_kinds k using (kind)
left join tagrel.images i on k.subject = 'image' and i.id = f.subject
left join tagrel.tags t on k.subject = 'tag' and t.id = f.subject;
comment on view tagrel.failures is 'Work that was given up, with its image or tag and the cause.';
