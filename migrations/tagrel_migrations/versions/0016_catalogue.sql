-- The user's own sheet.

select;
