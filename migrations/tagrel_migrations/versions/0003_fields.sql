alter table tagrel.images add item text constraint item_is_1_to_500_characters check (length(item) between 1 and 500);
create index on tagrel.images (item) where item is not null;
comment on column tagrel.images.item is
    'The thing that the photo shows, such as a product. Its photos share the value.';
drop function if exists tagrel.add_image(text, text, bytea, text[], text);  -- it comes back with one more argument

-- What people decided -------------------------------------------------------------------------------------------------

create table tagrel.fields (
    name text primary key,
    spelling text not null,
    members text[],  -- the names of its values; null means every tag spelled field:value
    refused boolean not null default false  -- an admin said that this is no field, so it is not recognised as one
);

create table tagrel.implications (
    id integer generated always as identity primary key,
    tag text not null references tagrel.tags (name),
    parent text not null references tagrel.tags (name),
    unique (tag, parent)
);
create index on tagrel.implications (parent);

-- What tagrel worked out ----------------------------------------------------------------------------------------------

-- One row for each tag that is in a field or in the hierarchy, with aliases followed. The survey keeps it.
create table tagrel.relations (
    name text primary key references tagrel.tags (name) on delete cascade,
    field text,  -- as it is spelled
    family text not null,  -- the first name of all the tags that fields and the hierarchy connect it to
    ancestors text[] not null,
    descendants text[] not null,
    -- It and its ancestors, as far as they are values of a field, and those fields. Two tags exclude each other when
    -- they share a field here and no value.
    field_values text[] not null,
    fields text[] not null,
    -- What its training depends on besides its own evidence, as the sums of the other tags' running totals.
    inherited_examples integer not null,
    inherited_changes double precision not null,
    related_judgment_changes bigint not null
);

alter table tagrel.tag_surveys add phrase text not null default '';  -- what an image-text model reads for it
update tagrel.tag_surveys set phrase = coalesce(description, name) from tagrel.tags t where t.id = tag_id;

alter table tagrel.trainings add relations text not null default '';  -- a digest of its field and its relatives

-- An entry's probabilities are made consistent with those of its family, so they hold only while that stays the same.
alter table tagrel.entries
    add field text,
    add ancestors text[] not null default '{}',
    add family text not null default '';  -- a digest of its family's models and of how they are related

-- The factor by which the odds of a pair rise when its owner wrote the tag.
alter table tagrel.models add written_odds real not null default 1;

alter table tagrel.held_out_scores
    add revision bigint,  -- of the vector that the training saw
    add odds real,  -- on the scale of a field value's stored scores
    add correction integer not null default 0;  -- the id of the tag that was probably meant, or 0 for none

-- How the tags outside any field were written, and the total of all evidence's changes when that was estimated.
alter table tagrel.feature_sets add tagging jsonb, add tagging_changes double precision;
