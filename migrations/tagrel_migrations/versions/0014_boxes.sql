-- The boxes that reviewers draw.

select;
