-- The words in pictures. In replaceable/, 28_readings.sql says how they are read, and 46_words.sql how they are found.

-- A row for each picture that has been read, whether or not it has words. It goes when the picture changes.
create table tagrel.readings (
    image_id bigint primary key references tagrel.descriptions on delete cascade,
    text text not null,
    method text not null check (method in ('glance', 'close', 'own'))  -- the preview, the picture, or a PDF's own text
);

-- Each image's captions and the words in its picture, as full-text search takes them. Kept by the survey.
create table tagrel.searched_words (
    image_id bigint primary key,
    words tsvector not null
);
create index on tagrel.searched_words using gin (words) with (fastupdate = off);

-- The tags that the words in each picture name. They are evidence only for the tags that trust them. Kept by the survey.
create table tagrel.picture_mentions (
    tag_id integer references tagrel.tags on delete cascade,
    image_id bigint,
    primary key (tag_id, image_id)
);
create index on tagrel.picture_mentions (image_id);
alter table tagrel.tag_surveys add trusts_pictures boolean not null default false;

-- The pictures that are there already have yet to be read, and the captions to be indexed.
insert into tagrel.jobs (kind, subject)
select 'transcribe', image_id from tagrel.descriptions where preview is not null order by image_id;
insert into tagrel.unsurveyed_images
select id, false from tagrel.images where key in (select image_key from tagrel.captions);
insert into tagrel.jobs (kind) select 'survey' where exists (table tagrel.captions);
