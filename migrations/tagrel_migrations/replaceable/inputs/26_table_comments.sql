-- What the tables that users write mean. docs/reference/sql.md is made from these comments.

comment on table tagrel.images is
    'One row for each key. Give the picture as bytes in content, or as a uri. With both, content is read.';
comment on column tagrel.images.id is 'It is generated.';
comment on column tagrel.images.uri is 'An absolute path, or a file://, s3:// or https:// address, under a root.';
comment on table tagrel.user_tags is 'Owner tags, as they were spelled, with one row for each pair.';
comment on column tagrel.user_tags.position is 'The tag''s place in the owner''s list. It may be null.';
comment on table tagrel.captions is
    'Titles, captions and descriptions, of up to 10,000 characters. An image may have several.';
comment on table tagrel.clicks is
    'Search clicks. Rows add up, so write either totals or a row for each click, where clicks defaults to 1.';
comment on table tagrel.search_results is
    'Where a search engine placed an image for a query, from rank 1. One row for each image, query and engine.';
comment on table tagrel.judgments is
    'A person''s yes or no on a pair. The row that was last inserted or updated counts; delete it to undo.';
comment on column tagrel.judgments.id is 'It is generated.';
comment on column tagrel.judgments.judged_at is 'It must lie between the years 1800 and 9000.';
comment on table tagrel.user_vectors is
    'An image''s vector as real[], if the collection brings its own features. All have one width.';
