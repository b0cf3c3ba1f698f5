-- The windows of each picture, and where each annotation is seen. tagrel_index/scoring/windows.py has their layout.

create table tagrel.windows (
    image_id bigint not null,
    feature_set_id integer not null,
    signs bit varying not null,  -- 512 for each of 88 windows, of which the first is the whole picture
    boxes bytea not null,        -- xmin, ymin, xmax and ymax of each, in 255ths of the upright picture
    primary key (image_id, feature_set_id),
    foreign key (image_id, feature_set_id) references tagrel.vectors on delete cascade
);
alter table tagrel.windows alter signs set storage external;  -- they do not compress

alter table tagrel.scores add box integer not null default 0;  -- the four bytes of the best window's box, or 0 for none
