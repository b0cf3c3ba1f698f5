-- Two releases at a time, and no early entries. 20_releases.sql has the rules. ----------------------------------------

delete from tagrel.scores where entry_id = any (array(select id from tagrel.entries where state = 'early'));
delete from tagrel.entries where state = 'early';
delete from tagrel.jobs where kind = 'prescore';
delete from tagrel.failed_jobs where kind = 'prescore';
delete from tagrel.job_kinds where kind = 'prescore';
update tagrel.job_kinds set batch = 1024 where kind = 'score';
alter table tagrel.vectors drop length;

drop index tagrel.one_early_entry, tagrel.one_release_at_a_time;
alter table tagrel.entries
    alter release_id set not null,
    drop constraint entries_check,
    drop constraint entries_state_check,
    add check (state in ('staged', 'active', 'replaced', 'dropped')),
    add ended_by integer;  -- the release that deletes the scores of a replaced or dropped entry
update tagrel.entries set ended_by = (select id from tagrel.releases where state <> 'done') where state = 'replaced';

alter table tagrel.releases add is_short boolean not null default false;
create unique index one_release_of_each_length on tagrel.releases (is_short) where state <> 'done';
create index ranges_to_do on tagrel.ranges (release_id) where not done;

-- Scores ----------------------------------------------------------------------------------------------------------------

-- The chance that an owner would write the tag. With it, annotations can be chosen from the stored pairs alone.
alter table tagrel.scores add owner_chance real not null default 0;
-- The stored pairs lack it, so the next release scores every entry again. The mark says so until then.
update tagrel.entries set suspect_below = null;
update tagrel.releases set selection = selection || '{"upgraded": true}';
insert into tagrel.jobs (kind) select 'release' where exists (table tagrel.entries);

-- An index in the order of probability takes each new row on another page, so it holds only the pairs that a search finds
-- unless it is told to go lower. The other index grows at one place for each entry, and its equal keys share their room.
create index scores_probable on tagrel.scores (entry_id, probability desc) include (image_id)
where not vouched and probability >= 0.4::real;
create index scores_by_entry on tagrel.scores (entry_id, (image_id >> 10));
create index scores_most_doubted on tagrel.scores (probability, image_id, entry_id) where doubted;

-- The tags that were chosen for each image, best first. The room that is left lets a row change within its page.
alter table tagrel.selections rename to selected_pairs;
alter index tagrel.selections_pkey rename to selected_pairs_pkey;
create table tagrel.selections (image_id bigint primary key, tag_ids integer[] not null)
with (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.05);
insert into tagrel.selections
select image_id, array_agg(tag_id order by rank) from tagrel.selected_pairs group by image_id order by image_id;
drop table tagrel.selected_pairs;
