-- The windows of each picture, and where each annotation is seen.

select;
