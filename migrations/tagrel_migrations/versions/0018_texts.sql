-- The words in pictures.

select;
