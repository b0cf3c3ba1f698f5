-- Frequent words of the captions that are not tags. A person decides whether they become tags.

create or replace view tagrel.proposed_tags as
select mode() within group (order by word) as tag, count(*)::integer as images
from tagrel.caption_words c, unnest(c.unknown_terms, c.unknown_words) unknown (term, word)
group by term having count(*) >= (select min_examples from tagrel._settings)
    -- A word that was just added or blocked leaves the list at once, without waiting for the next survey.
    and not exists (select from tagrel.tags where name = tagrel.normalize_tag(mode() within group (order by word)))
    and not exists (  -- a label that several terms share is no tag, and is not missing either
        select from tagrel.term_labels where name = tagrel.normalize_tag(mode() within group (order by word)));
comment on view tagrel.proposed_tags is
    'Frequent words of the captions that are not tags yet. add_tag accepts one, and block_tag refuses it.';
