-- A folder's choices --------------------------------------------------------------------------------------------------

alter table tagrel.roots
    add exclude text[] not null default '{}',
    add keywords boolean not null default true,
    add folder_tags boolean not null default false,
    add copy boolean not null default false,
    add list_separator text;

-- The choices of a folder's last import can be read from what it stored, except for its exclusions. A keyword stamp is
-- (version, [sidecars], path if folders were tags, encoding, list separator), or empty if no keywords were read.
update tagrel.roots r
set (keywords, folder_tags, copy, list_separator) = (used.keywords, used.folder_tags, used.copy, used.list_separator)
from (
    select folder, bool_or(keyword_stamp <> '') as keywords, bool_and(content is not null) as copy,
        mode() within group (order by keyword_stamp ~ '^\(\d+, \[[^]]*\], [''"]') as folder_tags,
        mode() within group (order by substring(keyword_stamp from '^\(\d+, \[.*, ''([^'']+)''\)$')) as list_separator
    from tagrel.files join tagrel.images on key = image_key group by folder) used
where used.folder = r.name;

-- Imported rows -------------------------------------------------------------------------------------------------------

-- Each judgment that a file has given, as the file had it.
create table tagrel.judgment_imports (
    image_key text not null references tagrel.images (key) on update cascade on delete cascade,
    name text not null,
    relevant boolean not null,
    reviewer text,
    judged_at timestamptz,
    exported_id bigint,    -- its id, if the file was tagrel's own export
    turn bigint not null,  -- 2 for the second such row of the file
    unique nulls not distinct (image_key, name, relevant, reviewer, judged_at, exported_id, turn)
);
-- It is not known which of the stored judgments came from files, so any of them may have.
insert into tagrel.judgment_imports (image_key, name, relevant, turn)
select distinct image_key, name, relevant, 1 from tagrel.judgments;

-- The rows of each imported click log, until a log that has grown from it takes its place.
create table tagrel.logged_clicks (
    log_id integer not null,
    image_key text not null references tagrel.images (key) on update cascade on delete cascade,
    query text not null,
    clicks bigint not null,
    time text not null,     -- as the log wrote it; empty if it gave none
    times bigint not null   -- how many such rows the log has
);
create index on tagrel.logged_clicks (image_key);
-- What was imported until now is taken for one log.
insert into tagrel.logged_clicks
select 1, image_key, query, clicks, '', count(*) from tagrel.clicks
where image_key in (select image_key from tagrel.click_imports) group by image_key, query, clicks;

-- Removals from sidecars ----------------------------------------------------------------------------------------------

-- A removal is `noticed` while the sidecars are read. It is then `settled` as a "no" or, if it is one of many, `waiting`
-- for a person. One that the person dismisses is `settled` with no judgment.
alter table tagrel.sidecar_rejections
    add state text not null default 'settled' check (state in ('noticed', 'waiting', 'settled')),
    add noticed_at timestamptz not null default statement_timestamp(),
    alter judgment_id drop not null;
create index on tagrel.sidecar_rejections (state) where state <> 'settled';

-- Pictures ------------------------------------------------------------------------------------------------------------

-- Earlier releases read white on transparent and animations that fade in as blank, and some PNG and JPEG XL files in
-- wrong colours. The files that may be such are decoded again, and only those whose picture differs get new vectors.
insert into tagrel.jobs (kind, subject)
select 'describe', i.id
from tagrel.images i
join tagrel.descriptions d on d.image_id = i.id
cross join lateral (select coalesce(encode(substr(i.content, 1, 8), 'hex'), ''), coalesce(i.uri, '')) file (head, uri)
where d.preview is not null and (
    file.head ~ '^(89504e47|47494638|ff0a|0000000c4a584c20)' or file.uri ~* '\.(a?png|gif|jxl)($|\?)'
    -- A blank preview takes under 2 KB.
    or length(d.preview) < 4096 and file.head !~ '^ffd8' and file.uri !~* '\.jpe?g($|\?)')
order by i.id;

-- They also called Canon's HDR raw files damaged.
with again as (delete from tagrel.failed_jobs where kind = 'describe' and error ~ 'thumb type' returning subject)
insert into tagrel.jobs (kind, subject) select 'describe', subject from again;

-- Blank pictures were grouped, and a picture's sizes were not. Grouping them afresh also retrains their tags, for which
-- copies are now one example.
update tagrel.fingerprints set fingerprint = null, group_id = null where group_id is not null;
insert into tagrel.jobs (kind) select 'match' where exists (select from tagrel.fingerprints where fingerprint is null);
