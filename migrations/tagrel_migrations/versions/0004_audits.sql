-- Who gave a judgment, and when ---------------------------------------------------------------------------------------

-- The defaults are set apart, so that earlier judgments keep null: nobody knows who gave them.
alter table tagrel.judgments
    add reviewer text constraint reviewer_is_1_to_160_characters check (length(reviewer) between 1 and 160),
    add judged_at timestamptz;
alter table tagrel.judgments
    alter reviewer set default coalesce(
        nullif(current_setting('tagrel.reviewer', true), ''), nullif(current_setting('role'), 'none'), session_user),
    alter judged_at set default statement_timestamp();
create index on tagrel.judgments (judged_at);
comment on column tagrel.judgments.reviewer is 'Who answered. Default: the setting tagrel.reviewer, or else the role.';

alter table tagrel.models
    add reviewed boolean not null default false,  -- judgments had changed since the version before
    add taken_back boolean not null default false;  -- it learned from judgments that were taken back

-- People --------------------------------------------------------------------------------------------------------------

create table tagrel.tokens (
    id integer generated always as identity primary key,
    name text not null constraint name_is_1_to_160_characters check (length(name) <= 160 and name ~ '\S'),
    role text not null constraint role_is_reader_reviewer_or_admin check (role in ('reader', 'reviewer', 'admin')),
    digest bytea not null unique,  -- SHA-256 of the token, which is stored nowhere
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);

-- A browser that is signed in, with a person's token or with one of the server's settings.
create table tagrel.sessions (
    digest bytea primary key,  -- SHA-256 of its cookie
    token_id integer references tagrel.tokens,
    seal bytea,  -- an HMAC of the server's token under the cookie, so that changing that token ends the session
    expires_at timestamptz not null,
    check ((token_id is null) <> (seal is null))
);

-- The cards that someone has in front of them, which others are not asked about meanwhile.
create table tagrel.dealt_cards (
    image_key text not null,
    tag text not null,
    holder text not null,
    expires_at timestamptz not null
);

-- Audits. replaceable/57_audits.sql says how one proceeds. ------------------------------------------------------------

create table tagrel.audit_records (
    id integer generated always as identity primary key,
    min_precision numeric(7, 6) not null,
    tag text,
    field text,
    max_judgments integer not null,
    seed uuid not null default gen_random_uuid(),  -- decides the random order of its pairs
    started_at timestamptz not null default now(),
    -- Its pairs are listed when it starts, and again at each renewal.
    listing integer not null default 0,
    listed_at timestamptz not null default now(),
    model_ids integer[] not null default '{}',  -- the models that suggested them
    lapsed boolean not null default false  -- one of those was replaced after the audit had ended
);

create table tagrel.audit_steps (
    audit_id integer not null references tagrel.audit_records on delete cascade,
    step integer not null,
    threshold real not null,
    pairs integer not null,  -- how many reach the threshold
    expected real not null,  -- their mean probability
    last_lot double precision not null,  -- a pair with a later lot is never drawn for this step
    primary key (audit_id, step)
);

-- No foreign keys: a pair stays listed when its image is deleted.
create table tagrel.audit_pairs (
    audit_id integer not null,
    listing integer not null,
    image_id bigint not null,
    tag_id integer not null,
    step integer not null,  -- the first that includes it
    probability real not null,
    revision bigint not null,  -- of the image's vector
    lot double precision,  -- its place in the random order, from 0 to 1; null if that is too late to be drawn
    primary key (audit_id, listing, image_id, tag_id)
);
create index on tagrel.audit_pairs (audit_id, lot) where lot is not null;

-- The pairs that an audit has asked about. Rows are only appended, so that giving a judgment never waits for a lock.
create table tagrel.audit_questions (
    audit_id integer not null,
    listing integer not null,
    image_id bigint not null,
    tag_id integer not null
);
create index on tagrel.audit_questions (image_id, tag_id);
create index on tagrel.audit_questions (audit_id);
