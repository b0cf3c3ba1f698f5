-- A file, an attached table and the catalogue each remember the owner tags and captions that they last gave an image.
-- Several may give the same one, and it then stays until the last of them has dropped it.

-- Whether a source other than this 'file', 'table' or 'catalogue' gives the image this very 'tag' or 'caption'.
create or replace function tagrel._is_given_elsewhere(source text, image_key text, kind text, written text)
returns boolean language sql stable as $$
    select exists (
        select from tagrel.files f where source <> 'file' and f.image_key = $2
          and written = any (case kind when 'tag' then f.keywords when 'caption' then f.captions end)
        union all
        select from tagrel.attached_images a where source <> 'table' and a.image_key = $2
          and written = any (case kind when 'tag' then a.tags when 'caption' then a.titles end)
        union all
        select from tagrel.catalogue_given g where source <> 'catalogue' and (g.image_key, g.kind, g.value) = ($2, $3, $4))
$$;
