-- Copies. The `match` step compares each new preview with the others, and joins the groups of those that agree.

create or replace view tagrel.duplicates as
select f.group_id, i.key as image_key
from tagrel.fingerprints f join tagrel._images i on i.id = f.image_id
where f.group_id is not null and exists (
    select from tagrel.fingerprints other join tagrel._images shown on shown.id = other.image_id
    where other.group_id = f.group_id and other.image_id <> f.image_id)
  -- Two files are no copies for having one cover sheet. So a page is listed only as the copy of a picture on its own.
  and (i.file_id is null or f.group_id in (
      select group_id from tagrel.fingerprints join tagrel._images whole on whole.id = image_id
      where group_id is not null and whole.file_id is null));
comment on view tagrel.duplicates is 'Groups of copies of one picture: resized, re-encoded, turned, mirrored or slightly cropped.';
