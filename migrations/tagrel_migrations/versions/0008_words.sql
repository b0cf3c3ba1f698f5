alter table tagrel.tag_surveys add captioned integer not null default 0;

-- What was last read from the file, so that a changed title replaces the old one and leaves other captions alone.
alter table tagrel.files add captions text[] not null default '{}';

-- The language of the phrases behind `scene`. When the collection's is another, they are embedded again.
alter table tagrel.name_vectors add scene_language text not null default 'en';

-- Kept by the survey, for each described image that has a caption.
create table tagrel.caption_words (
    image_id bigint primary key,
    terms text[] not null,
    unknown_terms text[] not null,  -- of the words that are no tag
    unknown_words text[] not null   -- the same words, as they were spelled
);
create index on tagrel.caption_words using gin (terms) with (fastupdate = off);
create index on tagrel.caption_words using gin (unknown_terms) with (fastupdate = off);

-- Nothing has read the captions so far. The survey also finds that the queries' terms come from earlier rules.
insert into tagrel.unsurveyed_images
select id, false from tagrel.images where key in (select image_key from tagrel.captions);
insert into tagrel.jobs (kind) select 'survey' where exists (table tagrel.captions) or exists (table tagrel.queries);

-- Proposed aliases that an admin has turned down. Each pair is stored in alphabetical order.
create table tagrel.distinct_tags (
    name text,
    other text,
    primary key (name, other)
);
