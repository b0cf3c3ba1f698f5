-- replaceable/20_releases.sql says how models, releases and feature sets move through the states declared here.

-- One row, made here. A second one shows that a dump was loaded over a schema that was already there.
create table tagrel.installation (id uuid primary key default gen_random_uuid());
insert into tagrel.installation default values;

-- Feature sets -------------------------------------------------------------------------------------------------------

alter table tagrel.feature_sets drop constraint feature_sets_state_key, drop constraint feature_sets_state_check;
update tagrel.feature_sets set state = 'filling' where state = 'building';
alter table tagrel.feature_sets
    add check (state in ('filling', 'learning', 'active', 'retired')),
    add forced boolean not null default false;  -- an admin has accepted that some images or tags lose their results
create unique index one_active_set_and_one_next on tagrel.feature_sets ((state = 'active')) where state <> 'retired';

-- The vocabulary: what people decided ---------------------------------------------------------------------------------

create table tagrel.aliases (
    name text primary key references tagrel.tags (name),
    target text not null references tagrel.tags (name) check (target <> name),  -- as the admin gave it
    meaning text not null references tagrel.tags (name)                         -- where the chain of targets ends
);
create index on tagrel.aliases (meaning);
insert into tagrel.aliases select name, alias_of, alias_of from tagrel.tags where alias_of is not null;

-- What tagrel worked out about each tag -------------------------------------------------------------------------------

-- Kept by the survey. A tag has no row until its first one.
create table tagrel.tag_surveys (
    tag_id integer primary key references tagrel.tags on delete cascade,
    terms text[] not null,  -- what a query must hold to match
    sought_in_logs boolean not null default false,
    starter boolean not null default false,
    wanted boolean not null default false,  -- whether it is trained
    examples integer not null default 0,
    owner_tags integer not null default 0,
    clicked integer not null default 0,
    searched integer not null default 0,
    judgments integer not null default 0,
    -- Running totals, which only grow. A training notes them, and what has been added since is what it has not seen.
    evidence_changes double precision not null default 0,
    judgment_changes bigint not null default 0
);
insert into tagrel.tag_surveys
select id, terms, sought_in_logs, starter, wanted, coalesce(examples, 0), owner_tags, clicked, searched, judgments,
    changes - 1e6 * floor(changes / 1e6), floor(changes / 1e6)
from tagrel.tags where terms is not null;

-- What the last attempt to train a tag saw. A tag that was never tried in a feature set has no row for it.
create table tagrel.trainings (
    tag_id integer not null references tagrel.tags on delete cascade,
    feature_set_id integer not null references tagrel.feature_sets on delete cascade,
    phrase text not null default '',  -- the name or description that it read
    examples integer not null default 0,
    images bigint not null default 0,
    evidenced_images bigint not null default 0,
    evidence_changes double precision not null default 0,
    judgment_changes bigint not null default 0,
    obstacle text,  -- why it gave no model
    rolled_back_at timestamptz,  -- from a rollback until the survey has counted the evidence of that time as seen
    primary key (tag_id, feature_set_id)
);
insert into tagrel.trainings (tag_id, feature_set_id, phrase, examples, images, evidenced_images, obstacle)
select t.id, f.id, coalesce(description, t.name), coalesce(tried_examples, 0), tried_images,
    coalesce(tried_evidenced, 0), obstacle
from tagrel.tags t, tagrel.feature_sets f where tried_images > 0;

alter table tagrel.tags
    drop alias_of, drop terms, drop sought_in_logs, drop starter, drop wanted, drop examples, drop owner_tags,
    drop clicked, drop searched, drop judgments, drop changes, drop tried_examples, drop tried_images,
    drop tried_evidenced, drop obstacle;

-- Releases ------------------------------------------------------------------------------------------------------------

create table tagrel.releases (
    id integer generated always as identity primary key,
    feature_set_id integer references tagrel.feature_sets on delete set null,
    state text not null check (state in ('scoring', 'annotating', 'done')),
    selection jsonb not null,  -- the settings by which annotations are chosen, from the switch on
    annotates_all boolean not null default false,
    opened_at timestamptz not null default now(),
    switched_at timestamptz
);
create unique index one_release_at_a_time on tagrel.releases ((true)) where state <> 'done';

-- An entry puts one model into service with one release. Stored scores belong to entries, so the same model can be
-- scored afresh beside its own active scores.
create table tagrel.entries (
    id integer generated always as identity primary key,
    release_id integer not null references tagrel.releases,
    tag_id integer not null references tagrel.tags,
    model_id integer not null references tagrel.models,
    state text not null check (state in ('staged', 'active', 'replaced')),
    floor real not null  -- the probability from which its pairs are stored
);
create unique index one_active_entry on tagrel.entries (tag_id) include (id) where state = 'active';
create unique index one_staged_entry on tagrel.entries (tag_id) where state = 'staged';
create index on tagrel.entries (model_id);
create index on tagrel.entries (release_id);

-- The work of the release under way, in its present state. Each range is the subject of one job.
create table tagrel.ranges (
    id bigint generated always as identity primary key,
    release_id integer not null references tagrel.releases on delete cascade,
    first_image bigint not null,
    last_image bigint not null,
    done boolean not null default false
);

-- The active models become the entries of a first release, under their own ids, so that no score has to be rewritten.
-- The mark in its selection makes the next release choose every annotation again, by today's rules.
insert into tagrel.releases (feature_set_id, state, selection, switched_at)
select id, 'done', '{"upgraded": true}' || (
    select jsonb_object_agg(name, value) from tagrel.settings
    where name in ('selector', 'top_k', 'min_probability', 'max_tags', 'floor')), now()
from tagrel.feature_sets where state = 'active';
insert into tagrel.entries overriding system value
select m.id, r.id, m.tag_id, m.id, 'active', (r.selection -> 'floor')::real
from tagrel.models m, tagrel.releases r where m.state = 'active';
select setval(pg_get_serial_sequence('tagrel.entries', 'id'), max(id)) from tagrel.models;
delete from tagrel.scores where model_id = any (array(select id from tagrel.models where state <> 'active'));
alter table tagrel.scores rename model_id to entry_id;

-- Models --------------------------------------------------------------------------------------------------------------

drop index tagrel.one_active_model, tagrel.one_new_model;
alter table tagrel.models
    drop constraint models_state_check, drop settled, alter state set default 'kept',
    add examples integer not null default 0,  -- how many the tag had when this was trained
    add rolled_back_to boolean not null default false;
update tagrel.models set examples = coalesce((details -> 'examples')::integer, 0), state = case
    when state = 'rejected' then state
    when id in (
        select distinct on (tag_id, feature_set_id) id from tagrel.models where state not in ('retired', 'rejected')
        order by tag_id, feature_set_id, array_position('{new,staging,staged,active}', state)) then 'chosen'
    else 'kept' end;
alter table tagrel.models add check (state in ('chosen', 'kept', 'rejected'));
create unique index one_chosen_model on tagrel.models (tag_id, feature_set_id) where state = 'chosen';

-- The queue -----------------------------------------------------------------------------------------------------------

alter table tagrel.job_kinds
    drop constraint job_kinds_subject_check, add check (subject in ('image', 'tag', 'range'));
update tagrel.job_kinds set batch = 1 where kind in ('rescore', 'annotate');
insert into tagrel.job_kinds (kind, precedence, subject, batch, waits_for)
select 'redescribe', precedence, subject, batch, waits_for from tagrel.job_kinds where kind = 'describe';

alter table tagrel.jobs
    add waiting_for text check (waiting_for in ('setup', 'lock', 'source')),
    add waits integer not null default 0;  -- how often its source was out of reach
update tagrel.jobs set waiting_for = 'setup' where needs_setup;
alter table tagrel.jobs drop needs_setup;
create index jobs_that_wait on tagrel.jobs (kind, waiting_for, id) where waiting_for is not null;

alter table tagrel.failed_jobs
    add retryable boolean not null default false,  -- the cause lay outside the image, so the same input may yet work
    add failing_since timestamptz not null default now(),
    add retry_at timestamptz;  -- set when its source was out of reach
create index on tagrel.failed_jobs (retry_at) where retry_at is not null;
update tagrel.failed_jobs set retryable = true
where error like 'cannot read %' or error like '% is outside the allowed roots%';

-- These two kinds had a job for each image. What they left undone, the first releases do.
delete from tagrel.jobs where kind in ('rescore', 'annotate');
with lost as (delete from tagrel.failed_jobs where kind in ('rescore', 'annotate') returning subject)
insert into tagrel.jobs (kind, subject) select 'score', subject from lost;
insert into tagrel.jobs (kind, subject)
select 'redescribe', i.id from tagrel.images i, tagrel.feature_sets f where f.state = 'filling' order by i.id;
insert into tagrel.jobs (kind) select 'survey' from tagrel.releases;

-- Attachments ---------------------------------------------------------------------------------------------------------

-- A name, because a backup that held the table's own id could not be restored where that table is missing.
alter table tagrel.attachments alter source type text
    using coalesce((pg_identify_object('pg_class'::regclass, source, 0)).identity, source::text);
