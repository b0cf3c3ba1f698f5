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
