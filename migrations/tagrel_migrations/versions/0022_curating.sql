-- A person has set the first image apart from the second, so the two are never grouped as copies again.
create table tagrel.non_copies (
    image_id bigint references tagrel.images on delete cascade,
    other_id bigint references tagrel.images on delete cascade,
    primary key (image_id, other_id)
);
create index on tagrel.non_copies (other_id);
