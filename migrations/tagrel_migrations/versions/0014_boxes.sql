-- The boxes that reviewers draw. replaceable/review/31_drawn_boxes.sql says which of them count.

create domain tagrel.picture_box as real[] constraint a_box_is_xmin_ymin_xmax_ymax_between_0_and_1 check (
    value is null or (array_dims(value) = '[1:4]'
        and 0 <= value[1] and value[1] < value[3] and value[3] <= 1
        and 0 <= value[2] and value[2] < value[4] and value[4] <= 1) is true);

alter table tagrel.judgments
    add box real[] constraint only_a_yes_has_a_box check (box::tagrel.picture_box is null or relevant);
create index judgments_with_a_box on tagrel.judgments (name) where box is not null;
comment on column tagrel.judgments.box is
    'Where the image shows the tag: {xmin, ymin, xmax, ymax}, in fractions of the upright picture. It may be null.';

-- A row for each box whose picture was edited after it was drawn. Triggers tie it to its judgment, since a foreign
-- key would keep applications from truncating tagrel.judgments.
create table tagrel.moved_boxes (
    judgment_id bigint primary key,
    drawn_on bytea not null,  -- a thumbnail of the picture of that time
    box real[]                -- its place in today's picture; null if that is another picture
);

-- A file that gives a box for an answer that was imported before has said something new.
alter table tagrel.judgment_imports
    add box real[],
    drop constraint judgment_imports_image_key_name_relevant_reviewer_judged_at_key,
    add constraint each_row_is_remembered_once
        unique nulls not distinct (image_key, name, relevant, reviewer, judged_at, exported_id, turn, box);

-- Searching by a detail: replaceable/search/47_details.sql says how ---------------------------------------------------

alter table tagrel.phrases add window_weights real[];  -- null in a feature set without windows
alter table tagrel.bookmarks add sources json;  -- the images that `picture` was cut from, each with the box, best first
