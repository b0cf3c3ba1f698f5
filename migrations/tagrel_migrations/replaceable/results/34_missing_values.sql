-- What is left to fill in. An item stands under its first photo, and an image that has no item under itself.

create or replace view tagrel._items as
select id as image_id, key as image_key, item from tagrel._images i
where file_id is null
  and (select true from tagrel.images earlier where item = i.item and file_id is null and id < i.id limit 1) is null;

-- An item's values are gathered once for all the fields.
create or replace view tagrel.missing_values as
select f.field, i.item, i.image_key, i.image_id from tagrel._items i
cross join lateral (
    select case when i.item is null
        then array(select field from tagrel.field_values v where v.image_key = i.image_key)
        else array(select field from tagrel.item_values v where v.item = i.item) end
    offset 0) filled (fields)
cross join unnest(array(select distinct field from tagrel.relations where field is not null)) f (field)
where f.field <> all (filled.fields);
comment on view tagrel.missing_values is
    'Each item, or image without one, with each field that neither a person nor a model has given a value.';
