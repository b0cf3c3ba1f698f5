-- A reviewer may say where an image shows a tag. That is a yes with a box, so whatever is done to judgments is done to
-- their boxes too.

-- A pair's latest box counts, while reviewers' word on the pair is a yes. A later plain yes leaves it, and a later no
-- ends it.
create or replace view tagrel._drawn_boxes as
select i.id as image_id, j.image_key, j.name, j.box, j.id as judgment_id
from tagrel._all_judgments j join tagrel._images i on i.key = j.image_key
where j.was_drawn and j.box is not null
  and not exists (
      select from tagrel._all_judgments later
      where (later.image_key, later.name) = (j.image_key, j.name) and later.id > j.id
        and (later.box is not null or not later.relevant))
  and ((tagrel._verdicts_on(j.image_key)).verdicts -> j.name -> 'relevant')::boolean;

-- Where a box has moved to follows its judgment's id, and goes with the box. A new box is meant for today's picture.
create or replace function tagrel._keep_moved_boxes() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if tg_op = 'TRUNCATE' then
        delete from tagrel.moved_boxes;
    elsif tg_op = 'DELETE' or new.box is distinct from old.box then
        delete from tagrel.moved_boxes where judgment_id = old.id;
    else
        update tagrel.moved_boxes set judgment_id = new.id where judgment_id = old.id;
    end if;
    return null;
end $$;

create or replace trigger keep_moved_box after update or delete on tagrel.judgments
for each row when (old.box is not null) execute function tagrel._keep_moved_boxes();
create or replace trigger keep_moved_boxes after truncate on tagrel.judgments
for each statement execute function tagrel._keep_moved_boxes();

-- A box may come or go while the pair's answer stays a yes, and the survey would see no change in that. To a training
-- it is as if the example had new pixels.
create or replace function tagrel._follow_boxes() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform tagrel._resurvey(array(
        select id from tagrel.images where key in (
            select image_key from written w where box is not null or (
                select true from tagrel.judgments j
                where (j.image_key, j.name) = (w.image_key, w.name) and j.box is not null limit 1))), new_pixels => true);
    return null;
end $$;

do $$
declare
    event record;
begin
    for event in
        select * from (values ('insert', 'new'), ('update', 'new'), ('update', 'old'), ('delete', 'old'))
            events (name, side)
    loop
        execute format(
            'create or replace trigger follow_%2$s_boxes_%1$s after %1$s on tagrel.judgments '
            'referencing %2$s table as written for each statement execute function tagrel._follow_boxes()',
            event.name, event.side);
    end loop;
end $$;
