-- The pages and scenes of a file.

select;
