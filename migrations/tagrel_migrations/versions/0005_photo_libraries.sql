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
