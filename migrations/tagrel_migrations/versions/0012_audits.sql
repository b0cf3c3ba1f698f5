-- An audit is now made of lists, each of which stores how it stands. replaceable/audits/ says how they proceed.

drop trigger if exists note_audit_questions on tagrel.judgments;
drop function if exists tagrel._before_judging(), tagrel.start_audit(double precision, text, text, integer);

create table tagrel.audit_lists (
    audit_id integer not null references tagrel.audit_records on delete cascade,
    listing integer not null,  -- its number within the audit
    batch integer,  -- 1 for the images of the start, and the next for those of each renewal; null for a round
    field text,  -- in a batch of several parts, the field of this one; null for the tags that have none
    parts integer not null default 1,  -- how many lists its batch has
    max_judgments integer not null,
    model_ids integer[] not null,  -- the models that suggested its pairs
    suggestions integer not null,
    -- The rest follows from the answers.
    outcome text check (outcome in ('open', 'proven', 'passed', 'failed', 'incomplete')),
    step integer,  -- the last that is proven or, if none is, the first
    answers boolean[],  -- those that count for that step
    -- An open list asks about its pairs up to this lot, and may ask `allowance` more times.
    asking_step integer,
    lot_needed double precision,
    allowance integer,
    primary key (audit_id, listing)
);
create index on tagrel.audit_lists (audit_id) where outcome = 'open';

insert into tagrel.audit_lists (audit_id, listing, batch, max_judgments, model_ids, suggestions)
select id, listing, 1, max_judgments, model_ids,
    (select max(pairs) from tagrel.audit_steps where audit_id = a.id)
from tagrel.audit_records a where id in (select audit_id from tagrel.audit_steps);

-- A run is the rounds since the start or the last refusal. These totals are of its rounds up to this one.
create type tagrel.audit_run as (
    pairs bigint,
    answers integer,
    wrong integer,
    is_proven boolean,
    suspicion double precision,
    log_stakes double precision[]  -- for each of the bets in 56_sequential_test.sql
);

create table tagrel.audit_rounds (
    audit_id integer not null,
    listing integer not null,
    pairs integer not null,
    checks integer not null,  -- how many answers count for the proof, which is fixed before any is given
    last_image bigint not null,  -- the highest id in any round so far
    run tagrel.audit_run,  -- null while the round is open, and when it is refused
    primary key (audit_id, listing),
    foreign key (audit_id, listing) references tagrel.audit_lists on delete cascade
);

-- The suggestions that a standing audit has gathered for its next round.
create table tagrel.audit_arrivals (
    audit_id integer not null references tagrel.audit_records on delete cascade,
    image_id bigint not null,
    tag_id integer not null,
    probability real not null,
    revision bigint not null,
    primary key (audit_id, image_id, tag_id)
);

alter table tagrel.audit_steps add listing integer;
update tagrel.audit_steps set listing = (select listing from tagrel.audit_records where id = audit_id);
alter table tagrel.audit_steps
    drop constraint audit_steps_pkey,
    drop constraint audit_steps_audit_id_fkey,
    add primary key (audit_id, listing, step),
    add foreign key (audit_id, listing) references tagrel.audit_lists on delete cascade;

-- The answer to a drawn pair is kept here too, because its judgment goes when its image is deleted.
alter table tagrel.audit_pairs add answer boolean;
drop index tagrel.audit_pairs_audit_id_lot_idx;
create index audit_pairs_drawn on tagrel.audit_pairs (audit_id, listing, lot) where lot is not null;
create index audit_pairs_by_image on tagrel.audit_pairs (image_id, tag_id);

-- For a model that a standing audit held back, how many certified pairs it would have withdrawn.
alter table tagrel.models add withdraws integer;

alter table tagrel.audit_records
    drop model_ids,
    drop lapsed,
    add standing boolean not null default false,
    add key_prefix text,
    add among text[];
