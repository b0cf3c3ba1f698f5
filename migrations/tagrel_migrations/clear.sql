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
            string_agg(format('null::%s %s as %I', format_type(atttypid, atttypmod),
                'collate ' || nullif(attcollation, 0)::regcollation, attname), ', ' order by attnum))
        from pg_class join pg_attribute on attrelid = pg_class.oid
        where relnamespace = 'tagrel'::regnamespace and relkind = 'v' and relname not like '\_%' group by relname
    loop
        execute statement;
    end loop;
    -- One statement for each kind, because these depend on each other. Some functions go with the views.
    execute coalesce((
        select format('drop view %s cascade', string_agg(oid::regclass::text, ', ')) from pg_class
        where relnamespace = 'tagrel'::regnamespace and relkind = 'v' and relname like '\_%' having count(*) > 0), '');
    execute coalesce((
        select format('drop routine %s', string_agg(oid::regprocedure::text, ', ')) from pg_proc
        where pronamespace = 'tagrel'::regnamespace and proname like '\_%' and prorettype <> 'trigger'::regtype
        having count(*) > 0), '');
end $$;
