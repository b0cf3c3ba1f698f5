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
            (1, 'select on tagrel.relevance, tagrel.annotations, tagrel.suspect_tags, tagrel.image_status, '
                'tagrel.tag_status, tagrel.model_versions, tagrel.job_status, tagrel.worker_status, tagrel.failures, '
                'tagrel.field_values, tagrel.item_values, tagrel.field_status, tagrel.tagging, '
                'tagrel.release_status, tagrel.blockers, tagrel.user_tags, tagrel.judgments, tagrel.alembic_version'),
            (1, 'execute on function tagrel.search, tagrel.spelling'),
            (1, 'execute on routine tagrel.similar_images, tagrel.search_text, tagrel.read_text, '
                'tagrel._ask_for_phrase, tagrel.facets, tagrel._facets'),
            (1, 'select on tagrel.image_tags, tagrel.image_texts, tagrel.duplicates, tagrel.tag_boxes'),
            (1, 'execute on routine tagrel.prepare_search, tagrel._ask_workers, tagrel._await_shortlists'),
            (1, 'execute on function tagrel._images_by_state'),
            (3, 'execute on function tagrel._bookmark'),
            (2, 'select, insert, update, delete on tagrel.images, tagrel.user_tags, tagrel.clicks, '
                'tagrel.search_results, tagrel.judgments, tagrel.user_vectors'),
            (2, 'execute on function tagrel.add_image'),
            (3, 'select on all tables in schema tagrel'),
            (3, 'delete on tagrel.roots'),
            (3, 'execute on function tagrel.add_tag, tagrel.block_tag, tagrel.alias_tag, tagrel.retrain, '
                'tagrel.retrain_stale, tagrel.cancel_retraining, tagrel.roll_back, tagrel.prune_models, '
                'tagrel.add_field, tagrel.remove_field, tagrel.imply, '
                'tagrel.switch_features, tagrel.retry_failures, tagrel.allow_root, '
                'tagrel.attach, tagrel.attach_related, tagrel.compare_attached, tagrel.detach, tagrel.detach_dropped'),
            -- Attaching and detaching run with the caller's rights, and call these.
            (3, 'execute on function tagrel._attachment_of, tagrel._attachment_for, tagrel._new_attachment_id, '
                'tagrel._column_list, tagrel._share_columns, tagrel._add_triggers, tagrel._add_triggers_briefly, '
                'tagrel._follow_attached, tagrel._store_attachment, tagrel._require_readable, tagrel._copy_table, '
                'tagrel._rows_query, tagrel._tag_list, tagrel._rows_at_once, tagrel._mirror_query, tagrel._mirror, '
                'tagrel._unmirror, tagrel._count_as_bulk, tagrel._member_for, tagrel._with_dependents, tagrel._detach, '
                'tagrel._release_tables, tagrel._end_attachment, tagrel._watch_attachments'),
            (1, 'select on tagrel.audits, tagrel.audit_queue, tagrel.audit_curve, tagrel.certified, '
                'tagrel.audit_parts, tagrel.disagreements'),
            (3, 'execute on function tagrel.start_audit, tagrel.renew_audit, tagrel.drop_audit, tagrel.take_back'),
            (1, 'select on tagrel.attachment_status, tagrel.captions, tagrel.proposed_tags'),
            (2, 'insert, update, delete on tagrel.captions'),
            (1, 'execute on function tagrel.changes'),
            (1, 'select on tagrel.terms'),
            (1, 'select on tagrel.missing_values, tagrel.separated_images'),
            (1, 'execute on function tagrel.certificates_at_stake, tagrel._lists_at_stake'),
            (3, 'execute on function tagrel.separate_images, tagrel.keep_copy, tagrel._spare_copies, tagrel._ids_of'),
            (3, 'execute on function tagrel.restrict_tag'),
            (1, 'select on tagrel.catalogue'),
            (1, 'execute on function tagrel.catalogue_images'),
            (3, 'execute on function tagrel._condition, tagrel._checked_conditions, tagrel._items_matching, '
                'tagrel._number_in, tagrel._images_of_item'),
            (3, 'execute on function tagrel.freeze_tag, tagrel.forget_tag, tagrel._would_return'),
            (2, (select 'truncate on ' || string_agg(relation::text, ', ') from tagrel._emptied_with_images))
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
grant execute on function tagrel.loose_spelling, tagrel._is_held_back, tagrel._as_written to public;
select tagrel._apply_access(role, level) from tagrel.access where role in (select rolname from pg_roles);
