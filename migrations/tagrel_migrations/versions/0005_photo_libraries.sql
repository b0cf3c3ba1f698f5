-- The code page of an imported folder's IPTC and EXIF. An export needs it too, since it copies that text into sidecars.
alter table tagrel.roots add encoding text;

-- The machine tags that an image's sidecar shows as removed by a person. Each became a judgment once, when it was first
-- seen, so that reading the sidecar again does not overrule what was said in tagrel since.
create table tagrel.sidecar_rejections (
    image_key text not null references tagrel.images (key) on update cascade on delete cascade,
    tag text not null,
    judgment_id bigint not null,  -- no foreign key: the row must outlast a judgment that is withdrawn
    primary key (image_key, tag)
);

-- Each step that a hierarchical keyword has shown, such as falcon under bird. The survey offers a step to the tag
-- hierarchy once, so that one which an admin took back stays out.
create table tagrel.keyword_steps (
    id integer generated always as identity primary key,
    tag tagrel.tag_text not null,
    parent tagrel.tag_text not null,
    name text generated always as (tagrel.normalize_tag(tag)) stored,
    parent_name text generated always as (tagrel.normalize_tag(parent)) stored,
    state text not null default 'new' check (state in ('new', 'implied', 'passed over')),
    unique (name, parent_name)
);
