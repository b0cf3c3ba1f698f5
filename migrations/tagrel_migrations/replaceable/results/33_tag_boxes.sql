-- Where an image shows a tag. A box that a reviewer drew comes before a model's.

-- For any pair, since review asks mostly about those that are no annotations.
create or replace view tagrel._places as
select image_id, name, box, true as drawn from tagrel._drawn_boxes;

create or replace view tagrel.tag_boxes as
select image_id, image_key, tag, box[1] as xmin, box[2] as ymin, box[3] as xmax, box[4] as ymax, probability, drawn
from tagrel.annotations a, lateral (
    select box, drawn from tagrel._places p
    where p.image_id = a.image_id and p.name = tagrel.normalize_tag(a.tag) order by drawn desc limit 1) place;
comment on view tagrel.tag_boxes is
    'Where each annotation is seen best, in fractions of the upright picture''s width and height.';
comment on column tagrel.tag_boxes.drawn is 'Whether a reviewer drew the box. Otherwise a model found it.';
