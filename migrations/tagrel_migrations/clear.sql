-- Runs before the revisions of an upgrade, so that no view or function of the last version stands in their way.
-- The files in replaceable/ bring everything back in the same transaction.
--
-- An application may have built its own views on the public ones, so those are emptied and never dropped. Trigger
-- functions stay for the same reason: an attached table uses one.
do $$
declare
    statement text;
begin
    for statement in
        select format('create or replace view tagrel.%I as select %s where false', relname,
            string_agg(format('null::%s as %I', format_type(atttypid, atttypmod), attname), ', ' order by attnum))
        from pg_class join pg_attribute on attrelid = pg_class.oid
        where relnamespace = 'tagrel'::regnamespace and relkind = 'v' and relname not like '\_%' group by relname
        union all
        select format('drop view if exists tagrel.%I cascade', relname) from pg_class
        where relnamespace = 'tagrel'::regnamespace and relkind = 'v' and relname like '\_%'
        union all
        select format('drop function if exists %s', oid::regprocedure) from pg_proc
        where pronamespace = 'tagrel'::regnamespace and proname like '\_%' and prorettype <> 'trigger'::regtype
    loop
        execute statement;
    end loop;
end $$;
