-- Access --------------------------------------------------------------------------------------------------------------

alter table tagrel.sessions
    add owner text,  -- the name of whoever started the server, if the browser signed in by the link that it printed
    drop constraint sessions_check,
    add check (num_nonnulls(token_id, seal, owner) = 1);
