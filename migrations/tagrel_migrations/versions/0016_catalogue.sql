-- The catalogue: the user's own sheet, and what tagrel took from it. ---------------------------------------------------

-- How the sheet was written. There is one row at most.
create table tagrel.catalogue_sheet (
    is_single boolean primary key default true check (is_single),
    header_line integer not null,
    separator text not null,
    list_separator text not null,  -- between the terms of one cell
    given_list_separator text,     -- the user's --list-separator
    has_bom boolean not null,
    folder text                    -- where it was, since it may name its images from there
);

create table tagrel.catalogue_columns (
    place integer primary key,  -- from 1
    header text not null,       -- as it was written
    name text not null,         -- the header, unless that is blank or is an earlier column's
    role text check (role in ('id', 'image', 'title', 'terms', 'term_ids'))
);

-- Every row, with its cells as they were. The header, a title above it and an empty row belong to no item.
create table tagrel.catalogue_rows (
    line integer primary key,
    item text,
    cells text[] not null
);
create index on tagrel.catalogue_rows (item);

-- What the rows of one id say together.
create table tagrel.catalogue_items (
    item text primary key,
    image_names text[] not null,
    titles text[] not null,
    labels text[] not null,
    term_ids text[] not null,
    tags text[] not null,  -- what the labels and the ids mean
    digest text not null   -- of its cells
);
create index on tagrel.catalogue_items (hashtext(tagrel.normalize_tag(item)));

-- The image that each of an item's names means. A name with no row here waits for its image.
create table tagrel.catalogue_links (
    item text not null,
    name text not null,
    image_key text not null references tagrel.images (key) on update cascade on delete cascade
);
create index on tagrel.catalogue_links (item);
create index on tagrel.catalogue_links (image_key);

-- What the sheet last said of each image, so that the next one applies only what changed.
create table tagrel.catalogue_given (
    image_key text not null references tagrel.images (key) on update cascade on delete cascade,
    kind text not null check (kind in ('tag', 'caption', 'item')),
    value text not null,
    is_shared boolean not null  -- a table or an application gave it too, so it stays when it leaves the sheet
);
create index on tagrel.catalogue_given (image_key);

-- Audits and judgments ------------------------------------------------------------------------------------------------

alter table tagrel.audit_records add matching text[];

alter table tagrel.judgments add proposed_by text check (proposed_by in ('owner', 'model', 'reviewer'));
comment on column tagrel.judgments.proposed_by is
    'For a yes, who put the tag forward: owner, model or reviewer. A trigger fills it in.';
