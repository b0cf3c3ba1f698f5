"""tagrel.tokens and tagrel.sessions: people's own tokens, and signed-in browsers. Only digests are kept."""

import secrets
from datetime import datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import first, rows, run

PREFIX = "tagrel_"
SESSION_DAYS = 30
Role = Literal["reader", "reviewer", "admin"]


class Token(NamedTuple):
    id: int
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class Session(NamedTuple):
    """A signed-in browser. A person's has `name` and `role`; one that gave a token from the settings has `seal`."""

    name: str | None
    role: Role | None
    seal: memoryview | None


_TOKENS = f"select {', '.join(Token._fields)} from tagrel.tokens"


def digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def issue(db: Connection, name: str, role: Role) -> str:
    """A new token, which cannot be read again."""
    token = PREFIX + secrets.token_urlsafe(32)
    sql = "insert into tagrel.tokens (name, role, digest) values (:name, :role, :digest)"
    run(db, sql, name=name.strip(), role=role, digest=digest(token))
    return token


def revoke(db: Connection, name: str) -> bool:
    """End all of a person's tokens and sessions. Returns whether they had any."""
    sql = "update tagrel.tokens set revoked_at = now() where name = :name and revoked_at is null"
    return run(db, sql, name=name) + run(db, "delete from tagrel.sessions where owner = :name", name=name) > 0


def listed(db: Connection) -> list[Token]:
    return rows(db, Token, f"{_TOKENS} order by name, id")


def valid(db: Connection, token: str) -> Token | None:
    return first(db, Token, f"{_TOKENS} where digest = :digest and revoked_at is null", digest=digest(token))


def open_session(
    db: Connection, cookie: str, token_id: int | None = None, seal: bytes | None = None, owner: str | None = None
) -> None:
    """Give one of the last three: a personal token's id, a shared token's seal, or the name of the server's owner."""
    run(db, "delete from tagrel.sessions where expires_at < now()")
    sql = """
        insert into tagrel.sessions (digest, token_id, seal, owner, expires_at)
        values (:digest, :token_id, :seal, :owner, now() + make_interval(days => :days))
    """
    run(db, sql, digest=digest(cookie), token_id=token_id, seal=seal, owner=owner, days=SESSION_DAYS)


def session(db: Connection, cookie: str) -> Session | None:
    sql = """
        select coalesce(name, owner) as name, case when owner is null then role else 'admin' end as role, seal
        from tagrel.sessions s left join tagrel.tokens t on t.id = token_id
        where s.digest = :digest and expires_at > now() and revoked_at is null
    """
    return first(db, Session, sql, digest=digest(cookie))


def end_session(db: Connection, cookie: str) -> None:
    run(db, "delete from tagrel.sessions where digest = :digest", digest=digest(cookie))
