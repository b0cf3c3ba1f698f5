-- Notes who put a tag forward when a reviewer says yes to it. Later nobody could tell, as the model learns from the yes.

create or replace function tagrel._note_proposer() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off set enable_seqscan = off
set plan_cache_mode = force_generic_plan as $$
declare
    meant constant text := tagrel._name(new.tag);
    -- A file's keywords speak of its pages too.
    keys constant text[] := new.image_key || array(
        select relative_key from tagrel._relatives where key = new.image_key and not is_part);
begin
    new.proposed_by := case
        when exists (select from tagrel._owner_tags where image_key = any (keys) and name = meant) then 'owner'
        when exists (
            select from tagrel.scores s join tagrel._active_models m using (entry_id)
            where s.image_id = (select id from tagrel.images where key = new.image_key) and m.name = meant
              -- A review card also asks about close calls.
              and (s.likely or exists (select from tagrel.dealt_cards where (image_key, tag) = (new.image_key, m.tag)))
        ) then 'model'
        else 'reviewer' end;
    return new;
end $$;

create or replace trigger note_proposer before insert or update of relevant on tagrel.judgments
for each row when (new.relevant and new.proposed_by is null) execute function tagrel._note_proposer();
