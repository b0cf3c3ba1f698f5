-- Attachments. replaceable/63_noting.sql and 64_following.sql say how a change reaches tagrel. ------------------------

drop function if exists tagrel.attach(regclass, name, name, name, name, name, text);  -- it comes back with more choices

-- An attachment is a table of photos, which is its own root, or a related table, which is joined to its parent.
alter table tagrel.attachments
    drop constraint attachments_source_key,
    add root_id integer references tagrel.attachments on delete cascade,
    add parent_id integer references tagrel.attachments on delete cascade,
    add mode text not null default 'immediate' check (mode in ('immediate', 'light')),
    add table_oid oid,  -- finds the table again when it has been renamed
    -- What _trigger_query gave when the table was last looked at. Asking it for each row would double the cost.
    add trigger_query text;
update tagrel.attachments set root_id = id;
alter table tagrel.attachments alter root_id set not null;
create unique index one_attachment_of_a_table on tagrel.attachments (source) where parent_id is null;

-- A related table's 'key' equals the 'link' column of its parent that names it as child_id.
create table tagrel.attached_columns (
    id integer generated always as identity primary key,
    attachment_id integer not null references tagrel.attachments on delete cascade,
    role text not null check (role in ('key', 'link', 'uri', 'content', 'owner', 'item', 'title', 'tags', 'tag')),
    name name not null,
    number smallint,  -- finds the column again when it has been renamed
    field text,       -- a 'tag' that is a value of this field
    child_id integer references tagrel.attachments on delete cascade
);
create index on tagrel.attached_columns (attachment_id);
insert into tagrel.attached_columns (attachment_id, role, name)
select a.id, found[2], (parse_ident(found[1]))[1]
from tagrel.attachments a,
    regexp_matches(a.columns, '((?:"[^"]*")+|\w+)(?:::text\)|::text|::bytea|\)) as (\w+)', 'g') found
where found[1] <> 'null';
alter table tagrel.attachments drop columns;

alter table tagrel.attached_images
    alter attachment_id drop not null,
    alter tags set default '{}',
    add titles text[] not null default '{}',
    add kept_from text,  -- the table that it came from, once that is detached and its images are kept
    add adopted boolean not null default false;  -- it was an image before its row was attached, and outlasts a detach
create index on tagrel.attached_images (attachment_id, image_key);

-- The rows that a worker has yet to read. Applications only append to this, so it has no constraint that could wait.
create table tagrel.noted_rows (
    id bigint generated always as identity primary key,
    attachment_id integer not null,
    event text not null,  -- arrived, changed, left or renamed; 'unknown' has no key, and asks for a comparison
    row_key text,
    renamed_to text,
    turn integer not null default 0  -- fresh changes go before a comparison's, and before those that met a lock
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
alter table tagrel.jobs set (vacuum_truncate = false);  -- giving pages back would lock out writers
create index noted_rows_in_turn on tagrel.noted_rows (attachment_id, turn, id);
create index noted_rows_by_event on tagrel.noted_rows (event, id) where event in ('left', 'renamed', 'unknown');
-- An application's key may be too long for a B-tree, and its write must not be refused for that.
create index on tagrel.noted_rows using hash (row_key);
create index on tagrel.noted_rows using hash (renamed_to);

create table tagrel.comparisons (
    attachment_id integer primary key references tagrel.attachments on delete cascade,
    going_through text check (going_through in ('rows', 'images')),  -- null when none is under way
    last_key text,
    differences_so_far bigint not null default 0,
    shape text,  -- of the tables when it began
    begun_at timestamptz not null,
    finished_at timestamptz,
    differences bigint  -- of the last one that finished
);

create table tagrel.captions (
    image_key text not null references tagrel.images (key) on update cascade on delete cascade,
    text text not null constraint caption_is_1_to_10000_characters check (length(text) <= 10000 and text ~ '\S')
);
create index on tagrel.captions (image_key);
comment on table tagrel.captions is 'Titles, captions and descriptions. An image may have several.';
