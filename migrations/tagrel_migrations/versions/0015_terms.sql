-- Terms -----------------------------------------------------------------------------------------------------------------

-- A term of a thesaurus is a tag that has the user's own id. Its variants are aliases, and its broader terms are parents.
alter table tagrel.tags
    add term_id text unique,
    add label tagrel.tag_text,  -- its preferred label, which other terms may have too
    add check ((term_id is null) = (label is null));

-- Every label that the thesaurus gives a term, whether or not it could become an alias.
create table tagrel.term_labels (
    tag_id integer not null references tagrel.tags on delete cascade,
    label tagrel.tag_text not null,
    language text not null,  -- empty if the thesaurus does not say
    preferred boolean not null,
    name text generated always as (tagrel.normalize_tag(label)) stored,
    primary key (tag_id, label, language)
);
create index on tagrel.term_labels (name);

-- An updated thesaurus takes back its own links, and none that an admin made. A link follows a tag that is renamed.
alter table tagrel.aliases
    add from_thesaurus boolean not null default false,
    drop constraint aliases_name_fkey, drop constraint aliases_target_fkey, drop constraint aliases_meaning_fkey,
    add foreign key (name) references tagrel.tags (name) on update cascade,
    add foreign key (target) references tagrel.tags (name) on update cascade,
    add foreign key (meaning) references tagrel.tags (name) on update cascade;
create index on tagrel.aliases (target);
alter table tagrel.implications
    add from_thesaurus boolean not null default false,
    drop constraint implications_tag_fkey, drop constraint implications_parent_fkey,
    add foreign key (tag) references tagrel.tags (name) on update cascade,
    add foreign key (parent) references tagrel.tags (name) on update cascade;
alter table tagrel.relations
    drop constraint relations_name_fkey,
    add foreign key (name) references tagrel.tags (name) on update cascade on delete cascade;

-- Restrictions. replaceable/vocabulary/18_restrictions.sql says what they mean. ---------------------------------------

alter table tagrel.tags
    add restriction text check (restriction in ('search_only', 'off')),  -- what an admin chose for this tag
    add restricts_branch boolean not null default false,                 -- and for every tag below it
    add restricted_to text;                                              -- what holds for it, from here or from above
create index on tagrel.tags (id) where restriction is not null or restricted_to is not null;

-- Spelling --------------------------------------------------------------------------------------------------------------

-- One keyboard writes an emoji with an invisible variation selector, and another without. Both are now one tag.
create or replace function tagrel.normalize_tag(tag text) returns text
language sql immutable strict parallel safe
-- ICU folds every script whatever the database's locale. Replacing the two letters makes lower() a case fold.
return btrim(regexp_replace(
    translate(replace(lower(normalize(tag, nfkc) collate "und-x-icu"), 'ß', 'ss'), U&'ς\FE0E\FE0F', 'σ'), '\s+', ' ', 'g'
)) collate "default";
comment on function tagrel.normalize_tag is
    'The identity of a tag: case, Unicode form, emoji selectors and spaces folded.';

alter table tagrel.user_tags disable trigger user;
alter table tagrel.judgments disable trigger user;
alter table tagrel.aliases disable trigger user;
do $$
declare
    selector constant text := U&'[\FE0E\FE0F]';
    old record;
    same text;
begin
    with tagged as (update tagrel.user_tags set tag = tag where name ~ selector returning image_key),
        judged as (update tagrel.judgments set tag = tag where name ~ selector returning image_key),
        touched as (select id from tagrel.images where key in (table tagged union table judged)),
        marked as (insert into tagrel.unsurveyed_images select id, false from touched)
    insert into tagrel.jobs (kind, subject) select 'score', id from touched;
    delete from tagrel.keyword_steps where name ~ selector or parent_name ~ selector;  -- their parents stay
    update tagrel.fields set members = array(select distinct tagrel.normalize_tag(unnest(members)) order by 1)
    where members::text ~ selector;
    insert into tagrel.judgment_imports
    select image_key, tagrel.normalize_tag(name), relevant, reviewer, judged_at, exported_id, turn
    from tagrel.judgment_imports where name ~ selector on conflict do nothing;
    -- A tag keeps its models under the new name. If that name is a tag already, it becomes an alias of that tag.
    for old in select name, tagrel.normalize_tag(name) as new_name from tagrel.tags where name ~ selector loop
        select coalesce(a.meaning, t.name) into same
        from tagrel.tags t left join tagrel.aliases a using (name) where t.name = old.new_name;
        if same = old.name then  -- the bare spelling is an alias of this one already, and makes way
            update tagrel.tags set name = old.name || U&'\FE0F' where name = old.new_name;
            same := null;
        end if;
        if same is null then
            update tagrel.tags set name = old.new_name where name = old.name;
        elsif not exists (select from tagrel.aliases where name = old.name) then
            update tagrel.aliases set meaning = same where meaning = old.name;
            insert into tagrel.aliases values (old.name, same, same);
        end if;
        insert into tagrel.jobs (kind) select 'survey' where not exists (select from tagrel.jobs where kind = 'survey');
    end loop;
    alter table tagrel.user_tags enable trigger user;
end $$;
alter table tagrel.user_tags enable trigger user;
alter table tagrel.judgments enable trigger user;
alter table tagrel.aliases enable trigger user;

-- Two tags may differ in this, as `año` and `ano` do. It only serves to find a tag when none is spelled as typed.
create function tagrel.loose_spelling(tag text) returns text
language sql immutable strict parallel safe
-- A minus before a word stays, since in the search box it excludes.
return btrim(regexp_replace(regexp_replace(regexp_replace(
    translate(replace(replace(normalize(tagrel.normalize_tag(tag), nfd), 'æ', 'ae'), 'œ', 'oe'), 'øłđðħı’', 'olddhi'''),
    U&'[\0300-\036F]', '', 'g'), U&'[_\2010-\2015]|(?<=[^ ])-|(?<= )-(?= |$)', ' ', 'g'), ' +', ' ', 'g'));
comment on function tagrel.loose_spelling is 'A tag without its accents, and with spaces for its underscores and dashes.';
alter table tagrel.tags add loose text generated always as (tagrel.loose_spelling(spelling)) stored;
create index on tagrel.tags (loose);
