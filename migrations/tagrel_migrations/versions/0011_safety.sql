-- Access --------------------------------------------------------------------------------------------------------------

alter table tagrel.sessions
    add owner text,  -- the name of whoever started the server, if the browser signed in by the link that it printed
    drop constraint sessions_check,
    add check (num_nonnulls(token_id, seal, owner) = 1);

-- Attached tables and files -------------------------------------------------------------------------------------------

-- A dump keeps names and not ids, so these find a renamed table or column after a restore.
alter table tagrel.attachments
    add last_name text,
    add remembered_in oid;  -- this table's own id when table_oid was stored. A restore gives both tables new ones
alter table tagrel.attached_columns add last_name name;

-- What an image's file looked like from outside, such as its size and time, when it was last held against the image.
create table tagrel.file_stamps (
    image_id bigint primary key references tagrel.images on delete cascade,
    stamp text not null
);
insert into tagrel.counters values ('files_checked_at', extract(epoch from now()));

-- The change feed: replaceable/70_feed.sql says what an era is ---------------------------------------------------------

create table tagrel.feed_eras (
    first_position bigint primary key,
    id uuid not null default gen_random_uuid(),
    writer text not null
);

-- pgvector: replaceable/42_likeness.sql says how the graph is used -----------------------------------------------------

-- Workers used to create a table for each feature set. They fill the one below again.
do $$
declare
    former regclass;
begin
    for former in
        select oid from pg_class where relnamespace = 'tagrel'::regnamespace and relkind = 'r' and relname ~ '^graph_\d+$'
    loop
        execute format('drop table %s', former);
    end loop;
end $$;

create table tagrel.graph (
    image_id bigint not null,
    feature_set_id integer not null,
    unit smallint[] not null,  -- the unit vector times _graph_scale(), in a type that needs no extension
    primary key (image_id, feature_set_id)
);
alter table tagrel.graph alter unit set storage plain;

-- The sets of which every vector is in the graph, or has a job that puts it there.
create table tagrel.graphed_sets (feature_set_id integer primary key);
