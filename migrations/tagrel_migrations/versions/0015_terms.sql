-- The thesaurus.

select;
