-- Where an image shows a tag. A box that a reviewer drew comes before a model's.

-- The four bytes of tagrel.scores.box, as fractions. A model without windows stores 0, which is no box.
create or replace function tagrel._box_of(packed integer) returns real[] language sql immutable parallel safe
return case when packed <> 0 then array[
    (packed >> 24 & 255) / 255.0, (packed >> 16 & 255) / 255.0, (packed >> 8 & 255) / 255.0, (packed & 255) / 255.0
]::real[] end;

-- For any pair, since review asks mostly about those that are no annotations.
create or replace view tagrel._places as
select image_id, name, box, true as drawn from tagrel._drawn_boxes
union all
select s.image_id, m.name, coalesce(tagrel._box_of(s.box), '{0,0,1,1}'), false
from tagrel.scores s join tagrel._active_models m using (entry_id)
-- A model that found that windows do not help sees its tag in the whole picture. A file of several pictures has none.
where (select true from tagrel.windows w join tagrel.feature_sets f on f.id = w.feature_set_id
    where w.image_id = s.image_id and f.state = 'active' limit 1);

create or replace view tagrel.tag_boxes as
select image_id, image_key, tag, box[1] as xmin, box[2] as ymin, box[3] as xmax, box[4] as ymax, probability, drawn
from tagrel.annotations a,
    lateral (select tagrel.normalize_tag(a.tag) offset 0) own (name),  -- once, and not for each row that it is compared with
    lateral (
        select box, drawn from tagrel._places p
        where p.image_id = a.image_id and p.name = own.name order by drawn desc limit 1) place;
comment on view tagrel.tag_boxes is
    'Where each annotation is seen best, in fractions of the upright picture''s width and height.';
comment on column tagrel.tag_boxes.drawn is 'Whether a reviewer drew the box. Otherwise a model found it.';
