-- The pages and scenes of a file. replaceable/inputs/14_parts.sql says how they follow it.

alter table tagrel.images add file_id bigint references tagrel.images on delete cascade,
    add constraint a_page_or_scene_has_no_uri_or_content check (file_id is null or (uri is null and content is null));
create index images_by_file on tagrel.images (file_id) where file_id is not null;
comment on column tagrel.images.file_id is 'For a page or a scene, the id of its file. Workers write these rows.';

alter table tagrel.descriptions add damage text;  -- why a page or a scene has no preview

-- Earlier releases took one picture from every file. Those that may have more are decoded again, and so are those that
-- could not be read, since they may be PDFs or clips.
insert into tagrel.jobs (kind, subject)
select 'describe', i.id
from tagrel.images i
join tagrel.descriptions d on d.image_id = i.id
cross join lateral (select coalesce(encode(substr(i.content, 1, 12), 'hex'), '')) file (head)
where d.preview is not null and (
    -- TIFF, GIF, PNG, JPEG XL, WebP and animated AVIF
    file.head ~ '^(49492[ab]00|4d4d002[ab]|47494638|89504e47|ff0a|0000000c4a584c20|52494646|.{8}6674797061766973)'
    or i.content is null and i.uri ~* '\.(tiff?|gif|a?png|jxl|webp|avif)($|\?)')
order by i.id;

with again as (delete from tagrel.failed_jobs where kind = 'describe' and error ^@ 'not a readable' returning subject)
insert into tagrel.jobs (kind, subject) select 'describe', subject from again;

-- Copies that are turned or mirrored were not looked for.
update tagrel.fingerprints set fingerprint = null;
insert into tagrel.jobs (kind) select 'match' where exists (table tagrel.fingerprints);
