-- The words in pictures. replaceable/search/46_words.sql says how they are found.

-- A row for each picture that has been read, whether or not it has words. It goes when the picture changes.
create table tagrel.readings (
    image_id bigint primary key references tagrel.descriptions on delete cascade,
    text text not null,
    thorough boolean not null  -- false if only the preview was read
);

-- Each image's captions and the words in its picture, as full-text search takes them. Kept by the survey.
create table tagrel.searched_words (
    image_id bigint primary key,
    words tsvector not null
);
create index on tagrel.searched_words using gin (words) with (fastupdate = off);

-- The captions that are there already have yet to be indexed.
insert into tagrel.unsurveyed_images
select id, false from tagrel.images where key in (select image_key from tagrel.captions);
insert into tagrel.jobs (kind) select 'survey' where exists (table tagrel.captions);
