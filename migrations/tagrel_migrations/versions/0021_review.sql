-- What each press on a card did, so that it counts once however often a browser sends it, and can be undone.
-- It names no image, so a deleted one leaves nothing here.
create table tagrel.presses (
    reviewer text not null,
    id text not null,                       -- chosen by the browser
    added bigint[] not null default '{}',   -- the ids of judgments
    withdrawn jsonb not null default '[]',  -- the judgments that it deleted
    pressed_at timestamptz not null default now(),
    primary key (reviewer, id)
);
create index on tagrel.presses (reviewer, pressed_at);

-- Which of the holder's browser tabs shows the card. It is empty until one claims it.
alter table tagrel.dealt_cards add tab text not null default '';
