-- Where an application publishes all tables, as change capture does, PostgreSQL refuses to update or delete in a table
-- whose rows it cannot name. A table without a primary key therefore names them by all their columns.
do $$
declare
    keyless regclass;
begin
    for keyless in
        select oid from pg_class c
        where relnamespace = 'tagrel'::regnamespace and relkind = 'r' and relreplident = 'd'
          and not exists (select from pg_index where indrelid = c.oid and indisprimary and indimmediate)
    loop
        execute format('alter table %s replica identity full', keyless);
    end loop;
end $$;
