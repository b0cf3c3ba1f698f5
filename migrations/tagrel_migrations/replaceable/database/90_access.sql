-- Who may do what. tagrel creates no roles, so it needs no right beyond owning its schema.

create or replace function tagrel._apply_access(role name, level text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    right_of record;
begin
    execute format(
        'revoke all on all tables in schema tagrel from %1$I; revoke all on all routines in schema tagrel from %1$I; '
        'revoke all on schema tagrel from %1$I', role);
    for right_of in
        select * from (values
            (1, 'usage on schema tagrel'),
            (1, (select 'select on ' || string_agg(format('tagrel.%I', viewname), ', ') from pg_views
                where schemaname = 'tagrel' and not starts_with(viewname, '_'))),
            (1, 'select on tagrel.user_tags, tagrel.captions, tagrel.judgments, tagrel.alembic_version'),
            (1, 'execute on routine tagrel.search, tagrel.spelling, tagrel.similar_images, tagrel.search_text, '
                'tagrel.read_text, tagrel.facets, tagrel.prepare_search, tagrel.changes, '
                'tagrel.certificates_at_stake, tagrel.catalogue_images'),
            -- Some of those run with the caller's rights, and call these.
            (1, 'execute on routine tagrel._ask_for_phrase, tagrel._facets, tagrel._ask_workers, '
                'tagrel._await_shortlists, tagrel._images_by_state, tagrel._lists_at_stake'),
            (1, 'execute on function tagrel._tags_by_state, tagrel._blockers'),
            (2, 'select, insert, update, delete on tagrel.images, tagrel.user_tags, tagrel.captions, tagrel.clicks, '
                'tagrel.search_results, tagrel.judgments, tagrel.user_vectors'),
            (2, (select 'truncate on ' || string_agg(relation::text, ', ') from tagrel._emptied_with_images)),
            (2, 'execute on routine tagrel.add_image'),
            (3, 'select on all tables in schema tagrel'),
            (3, 'delete on tagrel.roots'),
            (3, 'execute on routine tagrel.add_tag, tagrel.block_tag, tagrel.alias_tag, tagrel.retrain, '
                'tagrel.retrain_stale, tagrel.cancel_retraining, tagrel.roll_back, tagrel.prune_models, '
                'tagrel.add_field, tagrel.remove_field, tagrel.imply, tagrel.switch_features, '
                'tagrel.retry_failures, tagrel.allow_root, tagrel.attach, tagrel.attach_related, '
                'tagrel.compare_attached, tagrel.detach, tagrel.detach_dropped, tagrel.start_audit, '
                'tagrel.renew_audit, tagrel.drop_audit, tagrel.take_back, tagrel.separate_images, tagrel.keep_copy, '
                'tagrel.restrict_tag, tagrel.freeze_tag, tagrel.forget_tag'),
            -- Attaching and detaching run with the caller's rights, and so do the commands and the server.
            (3, 'execute on function tagrel._tags_of_image, tagrel._annotated_images, tagrel._audit_outcomes'),
            (3, 'execute on routine tagrel._bookmark, tagrel._attachment_of, tagrel._attachment_for, '
                'tagrel._new_attachment_id, tagrel._column_list, tagrel._share_columns, tagrel._add_triggers, '
                'tagrel._add_triggers_briefly, tagrel._follow_attached, tagrel._store_attachment, '
                'tagrel._require_readable, tagrel._copy_table, tagrel._rows_query, tagrel._tag_list, '
                'tagrel._rows_at_once, tagrel._mirror_query, tagrel._mirror, tagrel._unmirror, '
                'tagrel._count_as_bulk, tagrel._member_for, tagrel._with_dependents, tagrel._detach, '
                'tagrel._release_tables, tagrel._end_attachment, tagrel._watch_attachments, tagrel._spare_copies, '
                'tagrel._ids_of, tagrel._condition, tagrel._checked_conditions, tagrel._items_matching, '
                'tagrel._number_in, tagrel._images_of_item, tagrel._would_return')
        ) rights (needs, privilege)
        where needs <= array_position('{reader,writer,admin}'::text[], level)
    loop
        execute format('grant %s to %I', right_of.privilege, role);
    end loop;
end $$;

create or replace function tagrel.grant_access(role name, level text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    if level not in ('reader', 'writer', 'admin') then
        raise invalid_parameter_value using message = format('%L is not reader, writer or admin', level);
    elsif role = (select pg_get_userbyid(nspowner) from pg_namespace where nspname = 'tagrel') then
        raise invalid_parameter_value using message = format('%I owns the schema and has every right', role);
    end if;
    delete from tagrel.access a where a.role = grant_access.role;
    insert into tagrel.access select role, level where level is not null;
    perform tagrel._apply_access(role, level);
end $$;
comment on function tagrel.grant_access is 'Makes an existing role a reader, writer or admin; a null level revokes.';

revoke all on all routines in schema tagrel from public;
-- A view calls its functions with the rights of whoever reads it, who may know it only through a view of their own.
grant execute on function tagrel.normalize_tag, tagrel.file_stem, tagrel._has_left, tagrel._verdicts_on,
    tagrel._doubts_on, tagrel._answer, tagrel._is_rival, tagrel._likely, tagrel._verdict, tagrel._box_of to public;
grant execute on function tagrel.spelling, tagrel._climb, tagrel._proven_precision,
    tagrel._weigh_answers, tagrel._table_named to public;
grant execute on function tagrel.loose_spelling, tagrel._is_held_back, tagrel._as_written, tagrel._probability_of to public;
select tagrel._apply_access(role, level) from tagrel.access where role in (select rolname from pg_roles);
