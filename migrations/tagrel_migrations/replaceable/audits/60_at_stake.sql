-- What a change to the vocabulary or the models would cost the certificates.

-- The certified lists that lapse when one of these tags gets another model. Null stands for all tags. A tag is trained
-- with those that a field or the hierarchy connects it to, so they count too.
create or replace function tagrel._lists_at_stake(tags text[]) returns table (audit_id integer, listing integer)
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    names text[];
begin
    if not exists (select from tagrel.audit_records where not standing) then
        return;
    end if;
    names := array(select tagrel._name(unnest(tags)));
    names := names || array(
        select related.name from tagrel.relations own join tagrel.relations related using (family)
        where own.name = any (names));
    return query
        select l.audit_id, l.listing from tagrel._audit_lists l join tagrel.audit_records a on a.id = l.audit_id
        where l.state = 'certified' and not a.standing
          and l.model_ids && array(select model_id from tagrel._active_models where tags is null or name = any (names));
end $$;

create or replace function tagrel.certificates_at_stake(tags text[] default null, withdrawn boolean default false)
returns table (audit_id integer, pairs bigint)
language sql stable security definer set search_path = pg_catalog, pg_temp set jit = off as $$
    with lapsing as materialized (select * from tagrel._lists_at_stake(tags))
    select audit_id, count(*) from (
        select p.audit_id from lapsing l, lateral (
            select * from tagrel._proven_pairs where (audit_id, listing) = (l.audit_id, l.listing) offset 0) p
        where is_certified
        union all
        -- A standing audit outlasts a retraining, and loses only the pairs of a tag that is no longer suggested.
        select p.audit_id from tagrel._proven_pairs p join tagrel.audit_records a on a.id = p.audit_id
        where withdrawn and a.standing and p.tag in (select tagrel.spelling(unnest(tags))) and is_certified
    ) lost group by 1 order by 1
$$;
comment on function tagrel.certificates_at_stake is
    'How many certified pairs each audit loses if these tags get other models or, with withdrawn, none. Null is all tags.';
