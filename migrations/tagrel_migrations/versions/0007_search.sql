-- search comes back with more arguments and columns. An application's view of it keeps it from being dropped, and then
-- stays bound to it under another name. replaceable/43_search.sql makes that one call the new one.
do $$
begin
    drop function if exists tagrel.search(text[], text[], float8, text, text, integer, integer);
exception when dependent_objects_still_exist then
    alter function tagrel.search(text[], text[], float8, text, text, integer, integer) rename to first_search;
end $$;

-- A key's file name without its extension, in lower case.
create function tagrel.file_stem(key text) returns text
language sql immutable strict parallel safe
return lower(normalize(regexp_replace(split_part(key, '/', -1), '\.\w{1,5}$', ''), nfc) collate "und-x-icu")
    collate "default";
comment on function tagrel.file_stem is 'The file name in a key, without its extension and in lower case.';
create index images_by_file_name on tagrel.images (hashtext(tagrel.file_stem(key)));
create index images_by_owner on tagrel.images (hashtext(owner)) where owner is not null;

-- Likeness: replaceable/42_likeness.sql says how these are searched ---------------------------------------------------

-- The mean and the deviation of each dimension of the set's unit vectors. They are set once.
alter table tagrel.feature_sets add centre real[], add spread real[];

-- A sketch is the unit vector's distance from the centre, in spreads, rounded to five bits for each dimension.
alter table tagrel.vectors
    add signs bit varying,    -- the first bit of each dimension; null until the set has a centre
    add details bit varying,  -- the second bit of each, then the third, and so on
    add sign_size real,       -- what a sign stands for, when it is taken alone
    add step real,            -- what the last bit stands for
    add lean real,            -- the product of the centre and the distance from it
    add length real;          -- of the vector itself
create index vectors_without_sketch on tagrel.vectors (feature_set_id) where signs is null;

-- The phrases that read_text was asked for. A worker fills in one of the last two columns.
create table tagrel.phrases (
    id bigint generated always as identity primary key,
    feature_set_id integer not null references tagrel.feature_sets on delete cascade,
    phrase tagrel.query_text not null,
    direction real[],
    refusal text,
    unique (feature_set_id, phrase)
);

-- What a search over HTTP needs for its next page: the images of one page, or the picture that was sent as the query.
create table tagrel.bookmarks (
    id uuid primary key,
    earlier uuid,  -- the bookmark of the page before
    image_keys text[] not null,
    picture real[],
    used_at timestamptz not null default now()
);
create index on tagrel.bookmarks (used_at);

-- Work that does not grow with the collection -------------------------------------------------------------------------

-- replaceable/22_early_scores.sql says what an early entry is.
alter table tagrel.entries
    alter release_id drop not null,
    drop constraint entries_state_check,
    add check (state in ('early', 'staged', 'active', 'replaced')),
    add check ((state = 'early') = (release_id is null));
create unique index one_early_entry on tagrel.entries (tag_id) where state = 'early';

create index held_out_scores_lowest_first on tagrel.held_out_scores (model_id, probability);

-- The changes add up to the number of images where there is no feature set, and otherwise to the set's vectors.
create table tagrel.tallies (
    id bigint generated always as identity primary key,
    feature_set_id integer,
    change bigint not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
lock tagrel.images in share mode;  -- until the triggers that keep the tally are there
insert into tagrel.tallies (feature_set_id, change)
select null, count(*) from tagrel.images union all select feature_set_id, count(*) from tagrel.vectors group by 1;

-- The user's vectors: replaceable/27_given_vectors.sql says how they are stored only once -----------------------------

alter table tagrel.vectors
    alter vector drop not null,  -- null when the numbers are the user's own
    add former real[];           -- those numbers, once the user's table has others
create table tagrel.replaced_vectors (
    id bigint generated always as identity primary key,
    image_id bigint not null,
    vector real[] not null
) with (vacuum_truncate = false);
create index on tagrel.replaced_vectors (image_id);

-- Copies --------------------------------------------------------------------------------------------------------------

create table tagrel.fingerprints (
    image_id bigint primary key references tagrel.descriptions on delete cascade,
    fingerprint bytea,  -- null until the image has been compared with the others
    group_id bigint     -- shared by copies
);
create index fingerprints_to_take on tagrel.fingerprints (image_id) where fingerprint is null;
create index on tagrel.fingerprints (group_id) where group_id is not null;
create sequence tagrel.copy_groups;
insert into tagrel.fingerprints select image_id from tagrel.descriptions where preview is not null;
insert into tagrel.jobs (kind) select 'match' where exists (table tagrel.fingerprints);
