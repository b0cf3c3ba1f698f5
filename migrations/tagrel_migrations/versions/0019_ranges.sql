-- The workers' range files: replaceable/19_range_stamps.sql says how these are used -----------------------------------

create table tagrel.stamp_changes (
    id bigint generated always as identity primary key,
    feature_set_id integer not null,
    range bigint not null,
    change bigint not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
create index on tagrel.stamp_changes (feature_set_id, range);
lock tagrel.vectors in share mode;  -- until the triggers that keep the stamps are there
insert into tagrel.stamp_changes (feature_set_id, range, change)
select feature_set_id, image_id / 1024, bit_xor(hashint8extended(image_id, revision)) from tagrel.vectors group by 1, 2;

alter table tagrel.workers add home text;  -- the same for the workers that share a home folder

-- Searching over them: replaceable/48_shortlists.sql says how these are used ------------------------------------------

alter table tagrel.workers drop constraint workers_lane_check, add check (lane in ('uploads', 'bulk', 'search'));

create table tagrel.search_requests (
    id bigint generated always as identity primary key,
    digest uuid not null,  -- of the next four columns
    feature_set_id integer not null,
    direction float8[] not null,
    detail bit varying[],
    whole_share float8 not null,
    wanted integer not null,
    asked_at timestamptz not null default clock_timestamp(),
    is_sent boolean not null default false
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
alter table tagrel.search_requests alter direction set storage external;  -- it does not compress

create table tagrel.shortlists (
    digest uuid not null,
    home text not null,
    request_id bigint not null,     -- the last one that it answers
    wanted integer not null,
    searched bigint[] not null,     -- the stamps of the ranges that were searched
    ids bigint[] not null,          -- the best images in those
    scores real[] not null,
    stamps bigint[] not null,       -- of each image's range
    best_left_out real not null,    -- minus infinity if every image is listed
    written_at timestamptz not null default clock_timestamp(),
    primary key (digest, home)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
alter table tagrel.shortlists alter searched set storage external;
